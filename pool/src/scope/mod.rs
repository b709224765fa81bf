//! The closure API behind `#[with_conn]`: which connection a call gets, and for how long.

mod conn;
mod current;
mod lend;
mod returned;

use std::{
    panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind},
    time::Duration,
};

pub use conn::{Conn, ConnGuard};
pub use current::{default_pool, find_open, set_default_pool, while_open};
pub use lend::{Isolation, Lend, ScopeOptions, Transact, TransactWithOptions};
use may_swoole_runtime as co;
pub use returned::Returned;

use crate::Result;

/// How a closure is to use a pool; from a pool's `scope`. `#[with_conn]` expands to one of these.
///
/// Scopes that nest in one coroutine or thread share their connection and its transaction. The connection is returned
/// when the outermost scope ends.
#[must_use]
pub struct Scope<C: Lend> {
    pool: Result<C::Pool>,
    transaction: Option<Steps<C>>,
    options: ScopeOptions,
}

impl<C: Lend> Scope<C> {
    /// A scope on `pool`.
    pub fn on(pool: &C::Pool) -> Self {
        Self { pool: Ok(pool.clone()), transaction: None, options: ScopeOptions::default() }
    }

    /// A scope on the pool that `set_default` was called on. If there is none, running it gives that error.
    pub fn on_default_pool() -> Self {
        Self { pool: default_pool().cloned(), transaction: None, options: ScopeOptions::default() }
    }

    /// Runs the closure in a transaction, or in a savepoint if there is one already.
    pub fn transaction(self) -> Self
    where
        C: Transact,
    {
        Self { transaction: Some(Steps::new()), ..self }
    }

    /// Runs the closure in a transaction of this level. A nested scope may only repeat the outermost one's.
    pub fn isolation(mut self, isolation: Isolation) -> Self
    where
        C: TransactWithOptions,
    {
        self.options.isolation = Some(isolation);
        self.transaction()
    }

    /// Uses a replica unless the caller is already using the primary, and refuses DML and DDL statements. With a
    /// transaction, the server also refuses writes inside routines.
    pub fn read_only(mut self) -> Self
    where
        C: TransactWithOptions,
    {
        self.options.read_only = true;
        self
    }

    /// Runs the closure. Suspends.
    ///
    /// # Errors
    /// The closure's error, or else that of taking a connection or of committing.
    #[track_caller]
    pub fn run<T, E: From<C::Error>>(self, body: impl FnOnce(&C) -> Result<T, E>) -> Result<T, E> {
        C::lend(self.pool.map_err(C::error)?, self.options, Location::caller(), |conn| match self.transaction {
            Some(steps) => steps.attempt(conn, self.options, body).0,
            None => body(conn),
        })
    }

    /// Runs the closure in a transaction, and up to `retries` times more if the server rolls that back for a conflict,
    /// such as a deadlock. Inside another transaction it runs once, and leaves the retry to the outermost. Nor is it
    /// run again if a part may have been committed. Suspends.
    ///
    /// # Errors
    /// As [`Self::run`], from the last run.
    #[track_caller]
    pub fn run_with_retry<T, E: From<C::Error>>(
        self,
        retries: u32,
        mut body: impl FnMut(&C) -> Result<T, E>,
    ) -> Result<T, E>
    where
        C: TransactWithOptions,
    {
        C::lend(self.pool.map_err(C::error)?, self.options, Location::caller(), |conn| {
            for retry in 0..retries {
                match Steps::new().attempt(conn, self.options, &mut body) {
                    // A random pause keeps the two sides from meeting again.
                    (_, true) => co::sleep(Duration::from_micros(fastrand::u64(..2000 << retry.min(6))))
                        .map_err(|error| C::error(error.into()))?,
                    (result, false) => return result,
                }
            }
            Steps::new().attempt(conn, self.options, body).0
        })
    }
}

/// Runs `body` in a transaction on `conn`: commits if it returns `Ok`, and rolls back however else it ends.
pub fn transaction<C: Transact, T, E: From<C::Error>>(conn: &C, body: impl FnOnce(&C) -> Result<T, E>) -> Result<T, E> {
    Steps::new().attempt(conn, ScopeOptions::default(), body).0
}

/// As [`transaction`], with another way to begin.
pub fn transaction_by<C: Transact<Error = crate::Error>, T>(
    conn: &C,
    begin: fn(&C, ScopeOptions) -> Result<()>,
    body: impl FnOnce(&C) -> Result<T>,
) -> Result<T> {
    Steps { begin, ..Steps::new() }.attempt(conn, ScopeOptions::default(), body).0
}

/// The methods of [`Transact`], for [`Scope::run`], which must also take types that lack them.
struct Steps<C> {
    begin: fn(&C, ScopeOptions) -> Result<()>,
    commit: fn(&C) -> Result<()>,
    rollback: fn(&C) -> bool,
}

impl<C: Lend> Steps<C> {
    fn new() -> Self
    where
        C: Transact,
    {
        Self { begin: C::begin, commit: C::commit, rollback: C::rollback }
    }

    /// Also returns whether running the body again is safe and may help.
    fn attempt<T, E: From<C::Error>>(
        self,
        conn: &C,
        options: ScopeOptions,
        body: impl FnOnce(&C) -> Result<T, E>,
    ) -> (Result<T, E>, bool) {
        if let Err(error) = (self.begin)(conn, options) {
            return (Err(C::error(error).into()), false);
        }
        // Caught, because the rollback suspends, which nothing may do while a panic unwinds. The commit is inside
        // because a cancel can unwind from its wait.
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let value = body(conn)?;
            (self.commit)(conn).map_err(C::error)?;
            Ok(value)
        }));
        let may_retry = !matches!(outcome, Ok(Ok(_))) && (self.rollback)(conn);
        (outcome.unwrap_or_else(|panic| resume_unwind(panic)), may_retry)
    }
}
