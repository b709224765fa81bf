//! Runs a closure in a transaction scope, and commits or rolls back however it ends.

use std::time::Instant;

use may_swoole_pool::{ScopeOptions, Transact, TransactWithOptions, driver};
use may_swoole_runtime as co;

use super::{Conn, state::State};
use crate::{
    Error, Result,
    servers::Servers,
    timeout::check_interrupt,
    transaction::{COMMIT, MARKER, ROLLBACK, Transaction, TransactionOptions},
};

const NO_SUCH_SAVEPOINT: u16 = 1305;

impl State {
    /// Returns whether the scope is a whole transaction, and not a savepoint.
    fn enter(&mut self, servers: &Servers, options: TransactionOptions) -> Result<bool> {
        self.end_abandoned(servers)?;
        // Releasing the marker later would take this scope's savepoint along.
        self.look_for_marker(servers)?;
        self.transaction.check_not_ended()?;
        self.check_session()?;
        self.bind(servers, Instant::now())?;
        let session = self.lease.as_ref().expect("it has a lease");
        self.transaction.enter(session.wire.status(), options)
    }

    fn commit(&mut self, servers: &Servers, is_whole: bool) -> Result<()> {
        self.end_abandoned(servers)?;
        self.look_for_marker(servers)?;
        self.transaction.check_not_ended()?;
        // A savepoint needs no release: the next one of its name replaces it.
        if !is_whole || self.transaction.opened == 0 {
            return Ok(());
        }
        self.check_alive(servers, Instant::now())?;
        check_interrupt()?;
        self.control(servers, COMMIT, true)
    }

    pub(super) fn look_for_marker(&mut self, servers: &Servers) -> Result<()> {
        if std::mem::take(&mut self.transaction.has_marker) && !self.transaction.has_ended() {
            match self.control(servers, &format!("RELEASE {MARKER}"), false) {
                Err(error) if error.code() == Some(NO_SUCH_SAVEPOINT) => {
                    self.transaction.note_ended_by("a procedure or an implicit commit")
                }
                result => result?,
            }
        }
        Ok(())
    }

    fn roll_back(&mut self, servers: &Servers, is_whole: bool) {
        let _ = self.end_abandoned(servers);
        let _ = self.look_for_marker(servers);
        let Transaction { depth, opened, .. } = self.transaction;
        let result = match &self.lease {
            // Even where the server reports no transaction, a statement may have taken metadata locks.
            Some(_) if is_whole && opened > 0 => self.control(servers, ROLLBACK, false),
            Some(_) if !is_whole && opened == depth && !self.transaction.has_ended() => {
                self.control(servers, &format!("ROLLBACK TO SAVEPOINT may_swoole_{depth}"), false)
            }
            _ => Ok(()),
        };
        if let Err(error) = result {
            self.start(None, false, Instant::now());
            self.lose(servers, error);
        }
    }

    fn control(&mut self, servers: &Servers, sql: &str, commits: bool) -> Result<()> {
        self.start(None, commits, Instant::now());
        self.drive(servers, async |state| {
            state.session().wire.queue_query(sql);
            state.mark_sent();
            state.session().wire.settle().await
        })?;
        self.finish(servers, false);
        Ok(())
    }
}

impl Conn {
    /// Runs `body` in a transaction: commits if it returns `Ok`, and rolls back on `Err` or a panic. Inside another
    /// transaction it is a savepoint. Suspends.
    ///
    /// # Errors
    /// The body's error, or else that of the commit. If the server has ended the transaction early, by a deadlock, a
    /// lost connection or an implicit commit, the commit fails with that cause even if the body ignored it.
    pub fn transaction<T, E: From<Error>>(&self, body: impl FnOnce(&Self) -> Result<T, E>) -> Result<T, E> {
        driver::transaction(self, body)
    }

    /// As [`Self::transaction`], but leaves the commit to a borrower that has turned autocommit off.
    pub(super) fn atomically<T>(&self, body: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        self.0.respects_autocommit.set(true);
        driver::transaction(self, body)
    }
}

impl Transact for Conn {
    fn begin(&self, ScopeOptions { isolation, read_only, .. }: ScopeOptions) -> Result<()> {
        let options =
            TransactionOptions { isolation, read_only, respects_autocommit: self.0.respects_autocommit.take() };
        self.state()?.enter(&self.0.servers, options).map(drop)
    }

    fn commit(&self) -> Result<()> {
        let mut state = self.state()?;
        let is_whole = state.transaction.is_whole();
        state.commit(&self.0.servers, is_whole)?;
        state.transaction.leave(is_whole);
        Ok(())
    }

    fn rollback(&self) -> bool {
        let Ok(state) = self.state() else { return false };
        let (is_whole, mut may_retry) = (state.transaction.is_whole(), false);
        let mut state = scopeguard::guard(state, |mut state| may_retry = state.transaction.leave(is_whole));
        // The body may have failed for lack of time. The query timeout still applies.
        co::host::without_timeout(|| state.roll_back(&self.0.servers, is_whole));
        drop(state);
        may_retry
    }
}

impl TransactWithOptions for Conn {}
