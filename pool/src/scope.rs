//! The closure API behind `#[with_conn]`: which connection a call gets, and for how long.

use std::{cell::RefCell, panic::Location, rc::Rc, time::Duration};

use may_swoole_runtime as co;

use crate::{Conn, Error, Isolation, Pool, Result, conn::TransactionOptions, generic::Borrower};

// The handles of the scopes that the caller is in. On a plain thread it is a thread-local.
may::coroutine_local!(static OPEN: RefCell<Vec<Rc<Conn>>> = RefCell::default());

/// How a closure is to use a pool; from [`Pool::scope`]. `#[with_conn]` expands to one of these.
///
/// Scopes that nest in one coroutine or thread share their connection and its transaction. The connection is taken at
/// a transaction or at the first statement that cannot be shared, and returned when the outermost scope ends.
#[must_use]
pub struct Scope {
    pool: Result<Pool>,
    is_transaction: bool,
    options: TransactionOptions,
}

impl Scope {
    pub(crate) fn new(pool: Result<Pool>) -> Self {
        Self { pool, is_transaction: false, options: TransactionOptions::default() }
    }

    /// A scope on the [default pool](Pool::set_default). If there is none, running it gives that error.
    pub fn on_default_pool() -> Self {
        Self::new(Pool::default_pool().cloned())
    }

    /// Runs the closure in a [transaction](Conn::transaction), or in a savepoint if there is one already.
    pub fn transaction(self) -> Self {
        Self { is_transaction: true, ..self }
    }

    /// Runs the closure in a transaction of this level. A nested scope may only repeat the outermost one's.
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.options.isolation = Some(isolation);
        self.transaction()
    }

    /// Uses a replica unless the caller is already using the primary, and refuses DML and DDL statements. With a
    /// transaction, the server also refuses writes inside routines.
    pub fn read_only(mut self) -> Self {
        self.options.read_only = true;
        self
    }

    /// Runs the closure. Suspends.
    ///
    /// # Errors
    /// The closure's error, or else that of taking a connection for a transaction or of committing it.
    #[track_caller]
    pub fn run<T, E: From<Error>>(self, body: impl FnOnce(&Conn) -> Result<T, E>) -> Result<T, E> {
        let Self { is_transaction, options, .. } = self;
        self.enter(Location::caller(), |conn| {
            if is_transaction { conn.attempt_transaction(options, body).0 } else { body(conn) }
        })
    }

    /// Runs the closure in a transaction, and up to `retries` times more if a deadlock rolls that back. Inside another
    /// transaction it runs once, and leaves the retry to the outermost. Nor is it run again after a `CALL`, which may
    /// have committed a part. Suspends.
    ///
    /// # Errors
    /// As [`Self::run`], from the last run.
    #[track_caller]
    pub fn run_with_retry<T, E: From<Error>>(
        self,
        retries: u32,
        mut body: impl FnMut(&Conn) -> Result<T, E>,
    ) -> Result<T, E> {
        let options = self.options;
        self.enter(Location::caller(), |conn| {
            for retry in 0..retries {
                match conn.attempt_transaction(options, &mut body) {
                    // A random pause keeps the two sides from meeting again.
                    (_, true) => {
                        co::sleep(Duration::from_micros(fastrand::u64(..2000 << retry.min(6)))).map_err(Error::from)?
                    }
                    (result, false) => return result,
                }
            }
            conn.attempt_transaction(options, body).0
        })
    }

    fn enter<T, E: From<Error>>(
        self,
        line: &'static Location<'static>,
        body: impl FnOnce(&Conn) -> Result<T, E>,
    ) -> Result<T, E> {
        let (pool, read_only) = (self.pool?, self.options.read_only);
        let conn = OPEN.with(|open| {
            let mut open = open.borrow_mut();
            let outer =
                open.iter().rfind(|conn| conn.pool.is(&pool) && (read_only || !conn.shuts_out_writers())).cloned();
            let conn = outer.unwrap_or_else(|| {
                let replica = if read_only { pool.pick_replica() } else { None };
                let replica = replica.filter(|_| !pool.server(None).is_held_by(Borrower::current(line)));
                Rc::new(Conn::unbound(pool, replica, line))
            });
            open.push(conn.clone());
            conn
        });
        let was_read_only = conn.is_read_only.replace(read_only);
        scopeguard::defer! {
            conn.is_read_only.set(was_read_only);
            OPEN.with(|open| open.borrow_mut().pop());
        }
        body(&conn)
    }
}
