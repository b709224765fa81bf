//! Runs a closure in a transaction scope, and commits or rolls back however it ends.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    time::Instant,
};

use may_swoole_runtime as co;

use super::{
    Conn,
    borrow::Borrow,
    failure::check_interrupt,
    transaction::{MARKER, Transaction, TransactionOptions},
};
use crate::{Error, Pool, Result};

// Spelled out, because `completion_type` can make the short forms chain or hang up.
const COMMIT: &str = "COMMIT AND NO CHAIN NO RELEASE";
pub(crate) const ROLLBACK: &str = "ROLLBACK AND NO CHAIN NO RELEASE";
const NO_SUCH_SAVEPOINT: u16 = 1305;

impl Borrow {
    /// Returns whether the scope is a whole transaction, and not a savepoint.
    fn enter(&mut self, pool: &Pool, options: TransactionOptions) -> Result<bool> {
        self.end_abandoned(pool)?;
        // Releasing the marker later would take this scope's savepoint along.
        self.look_for_marker(pool)?;
        self.transaction.check_not_ended()?;
        self.check_session()?;
        self.bind(pool, Instant::now())?;
        let link = self.lease.as_ref().expect("the borrow is bound");
        self.transaction.enter(link.wire.session(), options)
    }

    fn commit(&mut self, pool: &Pool, is_whole: bool) -> Result<()> {
        self.end_abandoned(pool)?;
        self.look_for_marker(pool)?;
        self.transaction.check_not_ended()?;
        // A savepoint needs no release: the next one of its name replaces it.
        if !is_whole || self.transaction.opened == 0 {
            return Ok(());
        }
        self.check_alive(pool, Instant::now())?;
        check_interrupt()?;
        self.control(pool, COMMIT, true)
    }

    pub(super) fn look_for_marker(&mut self, pool: &Pool) -> Result<()> {
        if std::mem::take(&mut self.transaction.has_marker) && !self.transaction.has_ended() {
            match self.control(pool, &format!("RELEASE {MARKER}"), false) {
                Err(error) if error.code() == Some(NO_SUCH_SAVEPOINT) => {
                    self.transaction.note_ended_by("a procedure or an implicit commit")
                }
                result => result?,
            }
        }
        Ok(())
    }

    fn roll_back(&mut self, pool: &Pool, is_whole: bool) {
        let _ = self.end_abandoned(pool);
        let _ = self.look_for_marker(pool);
        let Transaction { depth, opened, .. } = self.transaction;
        let result = match &self.lease {
            // Even where the server reports no transaction, a statement may have taken metadata locks.
            Some(_) if is_whole && opened > 0 => self.control(pool, ROLLBACK, false),
            Some(_) if !is_whole && opened == depth && !self.transaction.has_ended() => {
                self.control(pool, &format!("ROLLBACK TO SAVEPOINT may_swoole_{depth}"), false)
            }
            _ => Ok(()),
        };
        if let Err(error) = result {
            self.start(None, false, Instant::now());
            self.lose(pool, error);
        }
    }

    fn control(&mut self, pool: &Pool, sql: &str, commits: bool) -> Result<()> {
        self.start(None, commits, Instant::now());
        self.drive(pool, async |borrow| {
            borrow.link().wire.queue_query(sql);
            borrow.mark_sent();
            borrow.link().wire.settle().await
        })?;
        self.finish(pool, false);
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
        self.attempt_transaction(TransactionOptions::default(), body).0
    }

    /// Also tells whether running the body again is safe and may help.
    pub(crate) fn attempt_transaction<T, E: From<Error>>(
        &self,
        options: TransactionOptions,
        body: impl FnOnce(&Self) -> Result<T, E>,
    ) -> (Result<T, E>, bool) {
        let is_whole = match self.borrow().and_then(|mut borrow| borrow.enter(&self.pool, options)) {
            Ok(is_whole) => is_whole,
            Err(error) => return (Err(error.into()), false),
        };
        // Caught, because the rollback suspends, which nothing may do while a panic unwinds. The commit is inside
        // because a cancel can unwind from its wait.
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let value = body(self)?;
            self.borrow()?.commit(&self.pool, is_whole)?;
            Ok(value)
        }));
        let mut deadlocked = false;
        if let Ok(borrow) = self.borrow() {
            let mut borrow = scopeguard::guard(borrow, |mut borrow| deadlocked = borrow.transaction.leave(is_whole));
            if !matches!(outcome, Ok(Ok(_))) {
                // The body may have failed for lack of time. The query timeout still applies.
                co::host::without_timeout(|| borrow.roll_back(&self.pool, is_whole));
            }
        }
        (outcome.unwrap_or_else(|panic| resume_unwind(panic)), deadlocked)
    }
}
