//! What a failed statement means for its connection, its transaction and its caller.

use may_swoole_runtime as co;

use super::state::State;
use crate::{Error, ErrorKind, Result, servers::Servers};

/// "Got error during COMMIT" and "Query execution was interrupted" can both come after the commit point.
const UNSURE_CODES: [u16; 2] = [1180, 1317];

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

impl State {
    /// Ends the running statement with `error`, and returns what the caller is to be told.
    pub(super) fn fail(&mut self, servers: &Servers, error: Error) -> Error {
        let manager = self.server(servers).manager();
        let Some(session) = &mut self.lease else { return error };
        if session.wire.is_busy() || session.wire.is_broken() {
            return self.lose(servers, error);
        }
        if error.kind() != ErrorKind::Server {
            self.conclude(servers);
            return error;
        }
        let could_commit = self.running.as_ref().is_some_and(|running| running.is_sent && running.could_commit);
        let is_unsure = could_commit && error.code().is_some_and(|code| UNSURE_CODES.contains(&code));
        let error = if is_unsure { outcome_unknown(error) } else { error };
        if let Some(statement) = self.running.as_ref().and_then(|running| running.statement.as_ref()) {
            self.leftovers.note_failure(statement.traits);
        }
        let status = session.wire.status();
        // A borrower may have asked for READ ONLY through the scope, `SET` or a transaction of its own.
        let declared_read_only = self.transaction.options.read_only
            || status.has_state()
            || (self.transaction.is_outside() && status.in_transaction());
        if !manager.is_replica && means_demoted(&error, declared_read_only) {
            manager.retire_all();
        }
        manager.note_error(session, &error);
        // An error has no flags, so only asking shows whether a transaction has survived it.
        let was_in_transaction = status.in_transaction();
        if was_in_transaction || !status.autocommits() {
            let ping = co::wait_timeout(session.wire.ping(), manager.options.query_timeout);
            if !matches!(ping, Ok(Ok(()))) {
                if let Some(running) = &mut self.running {
                    running.could_commit = false;
                }
                return self.lose(servers, error);
            }
            self.transaction.note_failure(session.wire.status(), was_in_transaction, &error);
        }
        self.conclude(servers);
        error
    }

    /// Gives up the connection. The pool stops whatever still runs on it.
    pub(super) fn lose(&mut self, servers: &Servers, cause: Error) -> Error {
        let running = self.conclude(servers);
        if let Some(mut session) = self.lease.take() {
            session.wire.status_mut().spent = true;
        }
        if cause.kind() == ErrorKind::ConnectionLost {
            self.server(servers).doubt_idle();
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
    pub(super) fn end_abandoned(&mut self, servers: &Servers) -> Result<()> {
        match &self.running {
            None => Ok(()),
            Some(running) if running.is_streaming => {
                self.drive(servers, async |state| state.session().wire.settle().await)?;
                self.finish(servers, true);
                Ok(())
            }
            Some(_) => Err(self.lose(servers, Error::new(ErrorKind::Canceled, "an earlier statement was interrupted"))),
        }
    }
}
