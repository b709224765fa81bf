//! Prepares a request on a connection, or writes its parameters into its text, and queues it.

use super::Session;
use crate::{
    Error, ErrorKind, Result,
    params::{Argument, inline},
    statement::Request,
};

const TOO_MANY_PREPARED: u16 = 1461;

impl Session {
    /// Keeps the cache of prepared statements within its size. It may exceed it while they are in use.
    pub async fn trim_prepared(&mut self) -> Result<()> {
        let keep = if std::mem::take(&mut self.has_outdated_prepared) { 0 } else { self.limits.kept_prepared };
        self.wire.trim_prepared(keep).await
    }

    /// Does all that can fail, or needs a round trip, before `request` can be queued.
    pub async fn make_ready(&mut self, request: &Request) -> Result<()> {
        self.trim_prepared().await?;
        if request.is_prepared() && self.prepare(request).await? {
            return self.check_parameters(request);
        }
        if depends_on_quoting(request) && self.wire.quoting().is_none() {
            self.wire.ask_for_quoting().await?;
        }
        self.check_text(request)
    }

    /// Returns `false` if the server cannot prepare the statement, but may well run it as text.
    async fn prepare(&mut self, request: &Request) -> Result<bool> {
        self.check_size(request.bytes())?;
        if self.wire.parameter_count(request.key).is_some() {
            return Ok(true);
        }
        if self.limits.cannot_prepare {
            return Ok(false);
        }
        self.wire.queue_prepare(request.key, &request.statement.sql);
        let mut result = self.wire.settle().await;
        if result.as_ref().is_err_and(|error| error.code() == Some(TOO_MANY_PREPARED)) {
            self.wire.trim_prepared(0).await?;
            self.wire.queue_prepare(request.key, &request.statement.sql);
            result = self.wire.settle().await;
        }
        match result {
            Err(error) if error.code() == Some(TOO_MANY_PREPARED) => Ok(false),
            Err(error) if is_only_unpreparable(&error) => {
                request.note_unpreparable();
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }

    /// The server would hang up on a larger packet, and leave the caller unsure whether it ran.
    fn check_size(&self, bytes: usize) -> Result<()> {
        let limit = self.limits.max_packet;
        if bytes < limit {
            return Ok(());
        }
        Err(usage(format!("the statement takes {bytes} bytes, and the server's max_allowed_packet is {limit}")))
    }

    /// Whether `request` can be queued as the connection is now.
    pub fn check_parameters(&mut self, request: &Request) -> Result<()> {
        if !request.is_prepared() {
            return self.check_text(request);
        }
        let wanted = self.wire.parameter_count(request.key).ok_or_else(|| usage("the statement is not prepared"))?;
        Argument::check_count(&request.values, wanted).map_err(usage)
    }

    fn check_text(&self, request: &Request) -> Result<()> {
        let placeholders = &request.statement.placeholders;
        let holds = || self.wire.quoting().is_some_and(|now| placeholders.holds_under(now.escapes, now.is_double_byte));
        if depends_on_quoting(request) && !holds() {
            return Err(usage(
                "cannot write the parameters into the statement safely: a quote or comment in it is unclosed or holds \
                 a placeholder, under this session's sql_mode and character set",
            ));
        }
        request.runs().try_for_each(|values| Argument::check_count(values, placeholders.len())).map_err(usage)?;
        self.check_size(request.text_bytes())
    }

    /// Queues a request that has passed [`Self::make_ready`] or [`Self::check_parameters`].
    pub fn queue(&mut self, request: &Request) {
        self.note_sent(request.statement.traits);
        self.queue_command(request);
    }

    fn queue_command(&mut self, request: &Request) {
        let (statement, placeholders) = (&request.statement, &request.statement.placeholders);
        if request.is_prepared() && self.wire.parameter_count(request.key).is_some() {
            self.wire.queue_execute(request.key, &request.values);
        } else if request.more_values.is_empty() {
            self.wire.queue_text(|quoting, text| inline(&statement.sql, placeholders, &request.values, quoting, text));
        } else {
            let sql = &statement.sql[..placeholders.end.expect("only a statement with a clear end is repeated")];
            self.wire.queue_statements(request.runs(), |values, quoting, text| {
                inline(sql, placeholders, values, quoting, text);
            });
        }
        if statement.may_change_quoting {
            self.wire.doubt_quoting();
        }
    }
}

fn depends_on_quoting(request: &Request) -> bool {
    !request.values.is_empty()
        && (!request.statement.placeholders.always_holds() || request.runs().flatten().any(Argument::has_backslash))
}

fn is_only_unpreparable(error: &Error) -> bool {
    match error.code() {
        // Not supported by the protocol; a parameter in a view; more than 65,535 parameters.
        Some(1295 | 1351 | 1390) => true,
        // A syntax error at a placeholder. Any other would come again, and then quote the values in its message.
        Some(1064) => error.to_string().contains(" '?"),
        _ => false,
    }
}

fn usage(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::Usage, problem)
}
