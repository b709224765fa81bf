//! The handle on which users run statements.

mod batch;
#[cfg(feature = "sea-query")]
mod built;
mod commit;
mod failure;
mod leftovers;
mod page;
mod rows;
mod send;
mod shape;
mod state;

use std::{
    cell::{Cell, RefCell, RefMut},
    fmt,
    panic::Location,
    rc::Rc,
    sync::Arc,
    time::Instant,
};

use may_swoole_pool::driver::{self, Borrower};
use may_swoole_runtime as co;
pub use page::Page;
pub use rows::Rows;
use shape::{Collected, all_sets, first_row};
use state::State;

use crate::{
    Error, ErrorKind, FromRow, Params, Result, Row,
    manager::Lease,
    servers::Servers,
    sql::Verb,
    statement::{Protocol, Request},
    wire::{Outcome, Reply, RowSink},
};

/// A connection to run statements on, from [`Pool::acquire`](crate::Pool::acquire) or `#[with_conn]`. It stays with the coroutine or thread
/// that took it; dropping it returns it to the pool and never suspends.
///
/// The `query` methods send SQL as text. The `exec` methods prepare it, once per connection, and send parameters apart
/// from it: a tuple or `Vec` for `?`, [`params!`](crate::params!) for `:name`, and `()` for none. All of them suspend.
///
/// # Errors
/// A statement that fails with [`ErrorKind::OutcomeUnknown`] may have been applied. One that times out or is cancelled
/// is stopped on the server, and its transaction rolled back. [`ErrorKind`] says what each other failure leaves.
pub struct Conn(Rc<Handle>);

/// What the scopes that nest on one connection share.
struct Handle {
    servers: Arc<Servers>,
    /// As last seen, for when `state` is in use.
    shuts_out_writers: Cell<bool>,
    /// Whether the innermost scope was declared `read_only`.
    is_read_only: Cell<bool>,
    /// Held for the length of a statement, which for [`Rows`] includes the caller's loop.
    state: RefCell<State>,
    outcome: Cell<Outcome>,
}

impl Handle {
    /// Whether a nested scope that may write needs a handle of its own. A transaction is never split, and so refuses
    /// that scope's writes with and without replicas.
    fn shuts_out_writers(&self) -> bool {
        if let Ok(state) = self.state.try_borrow() {
            self.shuts_out_writers.set(state.replica.is_some() && state.transaction.is_outside());
        }
        self.shuts_out_writers.get()
    }
}

impl Conn {
    /// A handle that takes a connection only when it must.
    fn unbound(servers: Arc<Servers>, replica: Option<usize>, line: &'static Location<'static>) -> Self {
        Self(Rc::new(Handle {
            shuts_out_writers: replica.is_some().into(),
            is_read_only: false.into(),
            state: RefCell::new(State::new(replica, line)),
            outcome: Cell::default(),
            servers,
        }))
    }

    pub(crate) fn bound(servers: Arc<Servers>, mut lease: Lease, line: &'static Location<'static>) -> Self {
        let conn = Self::unbound(servers, None, line);
        lease.last_used = Instant::now();
        conn.0.state.borrow_mut().lease = Some(lease);
        conn
    }

    /// Calls `body` with the handle of an outer scope on `servers`, or else with a new one.
    pub(crate) fn in_scope<T>(
        servers: Arc<Servers>,
        read_only: bool,
        line: &'static Location<'static>,
        body: impl FnOnce(&Self) -> T,
    ) -> T {
        let fits = |outer: &Handle| Arc::ptr_eq(&outer.servers, &servers) && (read_only || !outer.shuts_out_writers());
        let conn = driver::find_open(fits).map(Self).unwrap_or_else(|| {
            let replica = if read_only { servers.pick_replica() } else { None };
            let replica = replica.filter(|_| !servers.primary().is_held_by(Borrower::current(line)));
            Self::unbound(servers, replica, line)
        });
        let was_read_only = conn.0.is_read_only.replace(read_only);
        scopeguard::defer!(conn.0.is_read_only.set(was_read_only));
        driver::while_open(conn.0.clone(), || body(&conn))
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

    /// How many rows the last statement changed, or else returned, like PDO's `rowCount`. Never suspends.
    pub fn affected_rows(&self) -> u64 {
        self.0.outcome.get().affected_rows
    }

    /// The id that the last statement generated, or 0. Never suspends.
    pub fn last_insert_id(&self) -> u64 {
        self.0.outcome.get().last_insert_id
    }

    /// How many warnings the last statement raised. Never suspends.
    pub fn warnings(&self) -> u16 {
        self.0.outcome.get().warnings
    }

    /// Returns the connection to the pool, as dropping it does. It cannot be returned twice:
    ///
    /// ```compile_fail,E0382
    /// # fn twice(conn: may_swoole_mysql::Conn) {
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

    fn state(&self) -> Result<RefMut<'_, State>> {
        self.0.state.try_borrow_mut().map_err(|_| {
            Error::new(ErrorKind::Usage, "the connection is still streaming rows: finish or drop that iterator first")
        })
    }

    fn request(&self, state: &State, sql: &str, params: Option<Params>, keep: u64) -> Result<Request> {
        let protocol = if params.is_some() { Protocol::Prepared } else { Protocol::Text };
        let manager = state.server(&self.0.servers).manager();
        let statement = manager.statements.get(sql, protocol)?;
        // Refused here so that it fails alike with and without replicas.
        if self.0.is_read_only.get() && matches!(statement.traits.verb, Verb::Write | Verb::Ddl) {
            return Err(Error::new(ErrorKind::Usage, "a write is not allowed in a read_only scope"));
        }
        self.0.outcome.take();
        Request::new(statement, params.unwrap_or_else(|| ().into()), keep, manager.options.emulate_prepares)
    }

    fn run(&self, sql: &str, params: Option<Params>, keep: u64) -> Result<Reply> {
        self.run_into(sql, params, keep, None)
    }

    fn run_into(&self, sql: &str, params: Option<Params>, keep: u64, sink: Option<&mut dyn RowSink>) -> Result<Reply> {
        let mut state = self.state()?;
        let request = self.request(&state, sql, params, keep)?;
        state.run_into(&self.0.servers, request, sink).inspect(|reply| self.0.outcome.set(reply.outcome))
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
