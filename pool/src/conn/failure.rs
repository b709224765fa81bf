//! What a failed statement means for its connection, its transaction and its caller.

use std::time::{Duration, Instant};

use may_swoole_runtime as co;

use super::borrow::Borrow;
use crate::{Error, ErrorKind, Pool, Result};

/// "Got error during COMMIT" and "Query execution was interrupted" can both come after the commit point.
const UNSURE_CODES: [u16; 2] = [1180, 1317];

pub(crate) fn query_timeout(waited: Duration) -> Error {
    Error::new(ErrorKind::QueryTimeout, format!("the statement timed out after {waited:.0?}"))
}

pub(crate) fn interrupted(error: co::Error, started: Instant) -> Error {
    Error::from_wait(error, || query_timeout(started.elapsed()))
}

/// Keeps a statement from being sent when the caller's time is up or it is cancelled. The wait would leave the outcome
/// unknown, or else find the reply there already and never notice.
pub(super) fn check_interrupt() -> Result<()> {
    let too_late = || Error::new(ErrorKind::QueryTimeout, "the time ran out before the statement was sent");
    co::host::check_interrupt().map_err(|error| Error::from_wait(error, too_late))
}

fn outcome_unknown(cause: Error) -> Error {
    co::host::keep_value_past_timeout();
    cause.explain(ErrorKind::OutcomeUnknown, "outcome unknown, the statement may have been applied")
}

/// Whether the server refused a write because it is no longer the primary.
fn means_demoted(error: &Error, declared_read_only: bool) -> bool {
    match error.code() {
        // Other options, such as secure-file-priv, give this number too.
        Some(1290) => ["read-only", "read_only"].iter().any(|option| error.to_string().contains(option)),
        Some(1792) => !declared_read_only,
        code => code == Some(1836),
    }
}

impl Borrow {
    /// Ends the running statement with `error`, and returns what the caller is to be told.
    pub(super) fn fail(&mut self, pool: &Pool, error: Error) -> Error {
        let connector = self.server(pool).manager();
        let Some(link) = &mut self.lease else { return error };
        if link.wire.is_busy() || link.wire.is_broken() {
            return self.lose(pool, error);
        }
        if error.kind() != ErrorKind::Server {
            self.conclude(pool);
            return error;
        }
        let could_commit = self.running.as_ref().is_some_and(|running| running.is_sent && running.could_commit);
        let is_unsure = could_commit && error.code().is_some_and(|code| UNSURE_CODES.contains(&code));
        let error = if is_unsure { outcome_unknown(error) } else { error };
        if let Some(statement) = self.running.as_ref().and_then(|running| running.statement.as_ref()) {
            self.leftovers.note_failure(statement.traits);
        }
        let session = link.wire.session();
        // A borrower may have asked for READ ONLY through the scope, `SET` or a transaction of its own.
        let declared_read_only = self.transaction.options.read_only
            || session.has_state()
            || (self.transaction.is_outside() && session.in_transaction());
        if !connector.is_replica && means_demoted(&error, declared_read_only) {
            connector.retire_all();
        }
        // An error has no flags, so only asking shows whether a transaction has survived it.
        let was_in_transaction = session.in_transaction();
        if was_in_transaction || !session.autocommits() {
            let ping = co::wait_timeout(link.wire.ping(), connector.options.query_timeout);
            if !matches!(ping, Ok(Ok(()))) {
                if let Some(running) = &mut self.running {
                    running.could_commit = false;
                }
                return self.lose(pool, error);
            }
            self.transaction.note_failure(link.wire.session(), was_in_transaction, &error);
        }
        self.conclude(pool);
        error
    }

    /// Gives up the connection. The pool stops whatever still runs on it.
    pub(super) fn lose(&mut self, pool: &Pool, cause: Error) -> Error {
        let running = self.conclude(pool);
        if let Some(mut link) = self.lease.take() {
            link.wire.session_mut().spent = true;
        }
        if cause.kind() == ErrorKind::ConnectionLost {
            self.server(pool).doubt_idle();
        }
        let error = match &running {
            Some(running) if running.is_sent && running.could_commit => outcome_unknown(cause),
            _ => cause,
        };
        if running.is_some_and(|running| running.relies_on_session) {
            self.lost = Some(error.clone());
        }
        self.transaction.note_loss(&error);
        error
    }

    /// Deals with a statement that its caller left: rows that were dropped half read, or a wait that was unwound.
    pub(super) fn end_abandoned(&mut self, pool: &Pool) -> Result<()> {
        match &self.running {
            None => Ok(()),
            Some(running) if running.is_streaming => {
                self.drive(pool, async |borrow| borrow.link().wire.settle().await)?;
                self.finish(pool, true);
                Ok(())
            }
            Some(_) => Err(self.lose(pool, Error::new(ErrorKind::Canceled, "an earlier statement was interrupted"))),
        }
    }
}
