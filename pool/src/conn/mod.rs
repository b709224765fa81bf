//! The handle on which users run statements.

mod batch;
mod borrow;
mod commit;
mod failure;
mod leftovers;
mod rows;
mod shape;
mod transaction;

use std::{
    cell::{Cell, RefCell, RefMut},
    fmt,
    marker::PhantomData,
    panic::Location,
    rc::Rc,
    time::Instant,
};

use borrow::Borrow;
pub(crate) use commit::ROLLBACK;
pub(crate) use failure::{interrupted, query_timeout};
use may_swoole_runtime as co;
use mysql_common::params::Params;
pub use rows::Rows;
use shape::{Collected, all_sets, first_row};
pub use transaction::Isolation;
pub(crate) use transaction::TransactionOptions;

use crate::{
    Error, ErrorKind, FromRow, Pool, Result, Row,
    server::{Lease, Protocol, Request},
    sql::Verb,
    wire::{Outcome, Reply, RowSink},
};

/// A connection to run statements on, from [`Pool::acquire`] or `#[with_conn]`. It stays with the coroutine or thread
/// that took it; dropping it returns it to the pool and never suspends.
///
/// The `query` methods send SQL as text. The `exec` methods prepare it, once per connection, and send parameters apart
/// from it: a tuple or `Vec` for `?`, [`params!`](crate::params!) for `:name`, and `()` for none. All of them suspend.
///
/// # Errors
/// A statement that fails with [`ErrorKind::OutcomeUnknown`] may have been applied. One that times out or is cancelled
/// is stopped on the server, and its transaction rolled back. [`ErrorKind`] says what each other failure leaves.
pub struct Conn {
    pub(crate) pool: Pool,
    /// As last seen, for when `borrow` is taken.
    shuts_out_writers: Cell<bool>,
    /// Whether the innermost scope was declared `read_only`.
    pub(crate) is_read_only: Cell<bool>,
    /// Held for the length of a statement, which for [`Rows`] includes the caller's loop.
    borrow: RefCell<Borrow>,
    outcome: Cell<Outcome>,
    not_send: PhantomData<*const ()>,
}

impl Conn {
    /// A handle that takes a connection only when it must.
    pub(crate) fn unbound(pool: Pool, replica: Option<usize>, line: &'static Location<'static>) -> Self {
        Self {
            shuts_out_writers: replica.is_some().into(),
            is_read_only: false.into(),
            borrow: RefCell::new(Borrow::new(replica, line)),
            outcome: Cell::default(),
            not_send: PhantomData,
            pool,
        }
    }

    pub(crate) fn bound(pool: Pool, mut lease: Lease, line: &'static Location<'static>) -> Self {
        let mut conn = Self::unbound(pool, None, line);
        lease.last_used = Instant::now();
        conn.borrow.get_mut().lease = Some(lease);
        conn
    }

    /// Whether a nested scope that may write needs a handle of its own. A transaction is never split, and so refuses
    /// that scope's writes with and without replicas.
    pub(crate) fn shuts_out_writers(&self) -> bool {
        if let Ok(borrow) = self.borrow.try_borrow() {
            self.shuts_out_writers.set(borrow.replica.is_some() && borrow.transaction.is_outside());
        }
        self.shuts_out_writers.get()
    }

    /// The rows of a text statement. Of several result sets, those of the first.
    pub fn query<T: FromRow>(&self, sql: impl AsRef<str>) -> Result<Vec<T>> {
        self.first_set(sql.as_ref(), None)
    }

    /// The first row of a text statement.
    pub fn query_first<T: FromRow>(&self, sql: impl AsRef<str>) -> Result<Option<T>> {
        first_row(self.run(sql.as_ref(), None, 1)?)
    }

    /// Runs a text statement and ignores its rows.
    pub fn query_drop(&self, sql: impl AsRef<str>) -> Result<()> {
        self.run(sql.as_ref(), None, 0).map(drop)
    }

    /// Every result set of a text statement, such as a `CALL`.
    pub fn query_sets(&self, sql: impl AsRef<str>) -> Result<Vec<Vec<Row>>> {
        self.run(sql.as_ref(), None, u64::MAX).map(all_sets)
    }

    /// The rows of a text statement one by one, in constant memory.
    pub fn query_iter<T: FromRow>(&self, sql: impl AsRef<str>) -> Result<Rows<'_, T>> {
        Rows::start(self, sql.as_ref(), None)
    }

    /// The rows of a prepared statement. Of several result sets, those of the first.
    pub fn exec<T: FromRow>(&self, sql: impl AsRef<str>, params: impl Into<Params>) -> Result<Vec<T>> {
        self.first_set(sql.as_ref(), Some(params.into()))
    }

    /// The first row of a prepared statement.
    pub fn exec_first<T: FromRow>(&self, sql: impl AsRef<str>, params: impl Into<Params>) -> Result<Option<T>> {
        first_row(self.run(sql.as_ref(), Some(params.into()), 1)?)
    }

    /// Runs a prepared statement and ignores its rows.
    pub fn exec_drop(&self, sql: impl AsRef<str>, params: impl Into<Params>) -> Result<()> {
        self.run(sql.as_ref(), Some(params.into()), 0).map(drop)
    }

    /// Every result set of a prepared statement, such as a `CALL`.
    pub fn exec_sets(&self, sql: impl AsRef<str>, params: impl Into<Params>) -> Result<Vec<Vec<Row>>> {
        self.run(sql.as_ref(), Some(params.into()), u64::MAX).map(all_sets)
    }

    /// The rows of a prepared statement one by one, in constant memory.
    pub fn exec_iter<T: FromRow>(&self, sql: impl AsRef<str>, params: impl Into<Params>) -> Result<Rows<'_, T>> {
        Rows::start(self, sql.as_ref(), Some(params.into()))
    }

    /// How many rows the last statement changed, like PDO's `rowCount`. Never suspends.
    pub fn affected_rows(&self) -> u64 {
        self.outcome.get().affected_rows
    }

    /// The id that the last statement generated, or 0. Never suspends.
    pub fn last_insert_id(&self) -> u64 {
        self.outcome.get().last_insert_id
    }

    /// How many warnings the last statement raised. Never suspends.
    pub fn warnings(&self) -> u16 {
        self.outcome.get().warnings
    }

    /// Returns the connection to the pool, as dropping it does. It cannot be returned twice:
    ///
    /// ```compile_fail,E0382
    /// # fn twice(conn: may_swoole_pool::Conn) {
    /// conn.release();
    /// conn.release();
    /// # }
    /// ```
    pub fn release(self) {}

    /// Swoole's `defer(fn () => $pool->put($conn))`: keeps the connection until this coroutine ends. Never suspends.
    ///
    /// # Panics
    /// Outside a coroutine, as `co::defer` does.
    pub fn defer_release(self) -> Rc<Self> {
        let conn = Rc::new(self);
        let held = conn.clone();
        co::defer(move || drop(held));
        conn
    }

    fn borrow(&self) -> Result<RefMut<'_, Borrow>> {
        self.borrow.try_borrow_mut().map_err(|_| {
            Error::new(ErrorKind::Usage, "the connection is still streaming rows: finish or drop that iterator first")
        })
    }

    fn request(&self, borrow: &Borrow, sql: &str, params: Option<Params>, keep: u64) -> Result<Request> {
        let protocol = if params.is_some() { Protocol::Prepared } else { Protocol::Text };
        let statement = borrow.server(&self.pool).manager().statements.get(sql, protocol)?;
        // Refused here so that it fails alike with and without replicas.
        if self.is_read_only.get() && matches!(statement.traits.verb, Verb::Write | Verb::Ddl) {
            return Err(Error::new(ErrorKind::Usage, "a write is not allowed in a read_only scope"));
        }
        self.outcome.take();
        Request::new(statement, params.unwrap_or(Params::Empty), keep)
    }

    fn run(&self, sql: &str, params: Option<Params>, keep: u64) -> Result<Reply> {
        self.run_into(sql, params, keep, None)
    }

    fn run_into(&self, sql: &str, params: Option<Params>, keep: u64, sink: Option<&mut dyn RowSink>) -> Result<Reply> {
        let mut borrow = self.borrow()?;
        let request = self.request(&borrow, sql, params, keep)?;
        borrow.run_into(&self.pool, request, sink).inspect(|reply| self.outcome.set(reply.outcome))
    }

    fn first_set<T: FromRow>(&self, sql: &str, params: Option<Params>) -> Result<Vec<T>> {
        let mut collected = Collected::new();
        let reply = self.run_into(sql, params, u64::MAX, Some(&mut collected));
        collected.finish(reply)
    }
}

impl fmt::Debug for Conn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conn").finish_non_exhaustive()
    }
}
