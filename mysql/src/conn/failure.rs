//! What a failed statement means for its connection, its transaction and its caller.

use std::time::Instant;

use may_swoole_runtime as co;

use super::state::{Risk, Stage, State};
use crate::{Error, ErrorKind, Result, servers::Servers, transaction::Opener, wire::Wear};

pub(super) fn outcome_unknown(cause: Error) -> Error {
    co::host::keep_value_past_timeout();
    cause.explain(ErrorKind::OutcomeUnknown, "outcome unknown, the statement may have been applied")
}

/// "Got error during COMMIT" and "Query execution was interrupted" can both come after the commit point, unless
/// they are from a `SIGNAL`.
fn may_follow_commit(error: &Error) -> bool {
    matches!((error.code(), error.sql_state()), (Some(1180 | 1317), Some("HY000" | "70100")))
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
        let Some(session) = &self.lease else { return error };
        let is_harmless = match error.kind() {
            ErrorKind::Server => !session.wire.is_busy(),
            ErrorKind::Usage => !session.wire.runs_statement(),
            _ => false,
        };
        if !is_harmless || session.wire.is_broken() {
            return self.lose(servers, error);
        }
        manager.note_error(session, &error);
        let status = session.wire.status();
        // A borrower may have asked for READ ONLY through the scope, `SET` or a transaction of its own.
        let declared_read_only = matches!(self.transaction.opener(), Some(Opener::Scope(options)) if options.read_only)
            || status.wear >= Wear::Changed
            || self.transaction.is_raw();
        if !manager.is_replica && means_demoted(&error, declared_read_only) {
            manager.retire_all();
        }
        let autocommits = status.autocommits();
        let Some(running) = self.conclude(servers).filter(|_| error.kind() == ErrorKind::Server) else { return error };
        let is_unsure = running.stage != Stage::Unsent && running.risk == Risk::Commits && may_follow_commit(&error);
        let error = if is_unsure { outcome_unknown(error) } else { error };
        // With no statement it was the scope's `COMMIT`, which Galera refuses for a conflict.
        let traits = running.statement.map(|statement| statement.traits);
        traits.inspect(|traits| self.leftovers.note_failure(*traits));
        self.transaction.note_failure(traits.is_some_and(|traits| traits.may_commit), &error, autocommits);
        error
    }

    /// Gives up the connection. The pool stops whatever still runs on it.
    pub(super) fn lose(&mut self, servers: &Servers, cause: Error) -> Error {
        let running = self.conclude(servers);
        let has_begun = self.lease.take().is_some_and(|mut session| {
            session.wire.status_mut().raise(Wear::Spent);
            session.wire.status().in_transaction()
        });
        if cause.kind() == ErrorKind::ConnectionLost {
            self.server(servers).doubt_idle();
        }
        let error = match running.as_ref().filter(|running| running.stage != Stage::Unsent).map(|running| running.risk)
        {
            Some(Risk::Commits) => outcome_unknown(cause),
            Some(Risk::IfBeginFails) if !has_begun && cause.code().is_some() => outcome_unknown(cause),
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
        match self.running.as_ref().map(|running| running.stage) {
            None => Ok(()),
            Some(Stage::Streaming) => {
                self.drive(servers, async |state| state.session().wire.settle().await)?;
                self.finish(servers, true);
                Ok(())
            }
            Some(_) => Err(self.lose(servers, Error::new(ErrorKind::Canceled, "an earlier statement was interrupted"))),
        }
    }

    /// Reads every reply that is still due, such as that of a rollback which its caller had no time to wait for.
    pub(super) fn catch_up(&mut self, servers: &Servers) -> Result<()> {
        self.end_abandoned(servers)?;
        if self.lease.as_ref().is_some_and(|session| session.wire.is_busy()) {
            self.start(None, false, Instant::now());
            self.drive(servers, async |state| state.session().wire.settle().await)?;
            self.conclude(servers);
        }
        Ok(())
    }

    /// Learns whether the transaction has survived a failed statement.
    pub(super) fn ask_if_unsure(&mut self, servers: &Servers) -> Result<()> {
        if self.transaction.is_unsure() {
            self.start(None, false, Instant::now());
            self.drive(servers, async |state| state.session().wire.ping().await)?;
            self.finish(servers, false);
        }
        Ok(())
    }
}
