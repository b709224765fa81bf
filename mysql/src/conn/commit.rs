//! Begins, commits and rolls back the transaction scopes of a handle.

use std::time::Instant;

use may_swoole_pool::{ScopeOptions, Transact, TransactWithOptions, driver};
use may_swoole_runtime::host;

use super::{
    Conn,
    state::{Stage, State},
};
use crate::{
    Error, Result,
    servers::Servers,
    timeout::{check_interrupt, query_timeout},
    transaction::{Ending, Opener},
};

impl State {
    fn begin(&mut self, servers: &Servers, opener: Opener) -> Result<()> {
        let now = self.start_call(servers);
        self.catch_up(servers)?;
        self.ask_if_unsure(servers)?;
        self.transaction.check_not_ended()?;
        self.check_session()?;
        self.bind(servers, now)?;
        let status = self.session().wire.status();
        let opener = match opener {
            // A borrower that has turned autocommit off expects a batch to wait for its own `COMMIT`.
            Opener::Batch if !status.autocommits() => Opener::Sql,
            Opener::Batch if !status.has_state() => Opener::Scope(ScopeOptions::default()),
            opener => opener,
        };
        self.transaction.enter(opener)
    }

    fn commit(&mut self, servers: &Servers) -> Result<()> {
        let now = self.start_call(servers);
        self.catch_up(servers)?;
        self.ask_if_unsure(servers)?;
        self.transaction.check_not_ended()?;
        // A savepoint needs no release: the next one of its name replaces it.
        if let ending @ (Ending::Transaction | Ending::Batch) = self.transaction.ending() {
            self.check_alive(servers, now)?;
            check_interrupt()?;
            let sql = self.session().spell("COMMIT");
            self.start(None, true, now);
            self.drive(servers, async |state| {
                state.session().wire.queue_query(&sql);
                state.set_stage(Stage::Sent);
                state.session().wire.settle().await
            })?;
            self.finish(servers, false);
            if ending == Ending::Batch {
                // The next statement waits for it, or else the pool does. A wait here could time out after the commit.
                self.session().wire.queue_own("SET autocommit=1");
            }
        }
        self.transaction.leave();
        Ok(())
    }

    fn roll_back(&mut self, servers: &Servers) {
        self.start_call(servers);
        // Whatever fails here also gives up the connection, which undoes the transaction.
        let _ = self.end_abandoned(servers);
        if self.lease.as_ref().is_some_and(|session| !session.wire.pipelines) {
            let _ = self.catch_up(servers);
        }
        if matches!(self.transaction.ending(), Ending::Savepoint(_)) {
            let _ = self.ask_if_unsure(servers);
        }
        let Some(session) = &mut self.lease else { return };
        let rollback = session.spell("ROLLBACK");
        match self.transaction.ending() {
            Ending::Nothing => return,
            Ending::Savepoint(level) => session.wire.queue_own(&format!("ROLLBACK TO SAVEPOINT may_swoole_{level}")),
            Ending::Transaction => session.wire.queue_own(&rollback),
            // Turning autocommit on commits, so it waits for the rollback's reply.
            Ending::Batch => {
                session.wire.queue_own(&rollback);
                if self.catch_up(servers).is_err() {
                    return;
                }
                self.session().wire.queue_own("SET autocommit=1");
            }
        }
        self.wait_if_there_is_time(servers);
    }

    /// Waits for the pool's own commands as long as the caller has time. If it has none, the next statement reads the
    /// replies, or else the pool does in the background.
    fn wait_if_there_is_time(&mut self, servers: &Servers) {
        let (deadline, limit) = (self.deadline, self.server(servers).manager().options.query_timeout);
        let error = match host::wait_until(self.session().wire.settle(), deadline) {
            Ok(Err(error)) => error,
            Err(_) if Instant::now() >= deadline => query_timeout(limit),
            _ => return,
        };
        self.start(None, false, deadline);
        self.lose(servers, error);
    }
}

impl Conn {
    /// Runs `body` in a transaction: commits if it returns `Ok`, and rolls back on `Err` or a panic. Inside another
    /// transaction it is a savepoint. The `#[with_conn]` functions of this pool that `body` calls join it. Suspends.
    ///
    /// # Errors
    /// The body's error, or else that of the commit. If the server has ended the transaction early, by a deadlock, a
    /// lost connection or an implicit commit, the commit fails with that cause even if the body ignored it.
    pub fn transaction<T, E: From<Error>>(&self, body: impl FnOnce(&Self) -> Result<T, E>) -> Result<T, E> {
        driver::while_open(self.0.clone(), || driver::transaction(self, body))
    }

    /// As [`Self::transaction`], for the writes of a batch.
    pub(super) fn atomically<T>(&self, body: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        driver::transaction_by(self, |conn, _| conn.state()?.begin(&conn.0.servers, Opener::Batch), body)
    }
}

impl Transact for Conn {
    fn begin(&self, options: ScopeOptions) -> Result<()> {
        self.state()?.begin(&self.0.servers, Opener::Scope(options))
    }

    fn commit(&self) -> Result<()> {
        self.state()?.commit(&self.0.servers)
    }

    fn rollback(&self) -> bool {
        let Ok(state) = self.state() else { return false };
        let mut may_retry = false;
        // A cancel can unwind from the wait.
        scopeguard::guard(state, |mut state| may_retry = state.transaction.leave()).roll_back(&self.0.servers);
        may_retry
    }
}

impl TransactWithOptions for Conn {}
