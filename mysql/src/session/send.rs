//! Prepares a request on a connection, and queues it with its parameters.

use super::Session;
use crate::{
    Error, ErrorKind, Result,
    sql::Verb,
    statement::{Protocol, Request},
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
        self.check_size(request)?;
        self.trim_prepared().await?;
        let statement = &request.statement;
        if statement.protocol == Protocol::Prepared && self.wire.parameter_count(request.key).is_none() {
            self.wire.queue_prepare(request.key, &statement.sql);
            match self.wire.settle().await {
                Err(error) if error.code() == Some(TOO_MANY_PREPARED) => {
                    self.wire.trim_prepared(0).await?;
                    self.wire.queue_prepare(request.key, &statement.sql);
                    self.wire.settle().await?;
                }
                result => result?,
            }
        }
        self.check_parameters(request)
    }

    /// The server would hang up on a larger packet, and leave the caller unsure whether it ran.
    fn check_size(&self, request: &Request) -> Result<()> {
        let (bytes, limit) = (request.bytes(), self.limits.max_packet);
        if bytes < limit {
            return Ok(());
        }
        let problem = format!("the statement takes {bytes} bytes, and the server's max_allowed_packet is {limit}");
        Err(Error::new(ErrorKind::Usage, problem))
    }

    pub fn check_parameters(&mut self, request: &Request) -> Result<()> {
        let given = request.values.len();
        let problem = match self.wire.parameter_count(request.key) {
            _ if request.statement.protocol == Protocol::Text => return Ok(()),
            Some(wanted) if wanted == given => return Ok(()),
            Some(wanted) => format!("the statement takes {wanted} parameters, but {given} were given"),
            None => "the statement could not be prepared".into(),
        };
        Err(Error::new(ErrorKind::Usage, problem))
    }

    /// Queues a request that has passed [`Self::check_parameters`].
    pub fn queue(&mut self, request: &Request) {
        let (traits, status) = (request.statement.traits, self.wire.status_mut());
        status.used = true;
        status.changed |= traits.leaves_state;
        // A reset would corrupt a prepared XA transaction on MariaDB.
        status.spent |= traits.verb == Verb::Xa;
        status.may_have_changed_database |= traits.outdates_prepared || traits.may_commit;
        self.has_outdated_prepared |= traits.outdates_prepared;
        match request.statement.protocol {
            Protocol::Text => self.wire.queue_query(&request.statement.sql),
            Protocol::Prepared if !request.more_values.is_empty() => {
                let rows = std::iter::once(&request.values).chain(&request.more_values);
                self.wire.queue_bulk_execute(request.key, rows.cloned().collect());
            }
            Protocol::Prepared => self.wire.queue_execute(request.key, &request.values),
        }
    }
}
