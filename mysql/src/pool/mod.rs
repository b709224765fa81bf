//! The MySQL pool: a primary, and any replicas.

mod builder;
mod stats;

use std::{
    fmt,
    panic::Location,
    sync::Arc,
    time::{Duration, Instant},
};

pub use builder::Builder;
use may_swoole_pool::{Lend, Manager, ScopeOptions, driver};
pub use stats::{ServerStats, Stats};

use crate::{
    Conn, Error, Result,
    manager::{Server, fill_past_spare},
    servers::Servers,
};

/// How a closure is to use a [`Pool`]; from [`Pool::scope`]. The connection is taken at a transaction or at the first
/// statement that cannot be shared.
pub type Scope = may_swoole_pool::Scope<Conn>;

/// A pool of MySQL or MariaDB connections. Clones share it, across workers, threads and `may` coroutines.
#[derive(Clone)]
pub struct Pool(Arc<Servers>);

impl Pool {
    /// Starts a pool for `url`: `mysql://user:password@host:3306/database`, or PDO's `mysql:host=...;dbname=...`.
    pub fn builder(url: impl AsRef<str>) -> Builder {
        Builder::new(url.as_ref())
    }

    /// Makes this the pool that `#[with_conn]` uses when it names none, for the life of the process.
    ///
    /// # Errors
    /// If there is one already.
    pub fn set_default(&self) -> Result<()> {
        driver::set_default_pool(self.clone())
    }

    /// The pool that [`Self::set_default`] was called on.
    ///
    /// # Errors
    /// If there is none.
    pub fn default_pool() -> Result<&'static Self> {
        driver::default_pool()
    }

    /// Takes a connection to the primary for the caller alone, suspending for up to `acquire_timeout`. Callers are
    /// served in order of arrival. `#[with_conn]` functions use this connection only inside [`Conn::transaction`].
    ///
    /// # Errors
    /// `AcquireTimeout`, `Overloaded`, `WouldDeadlock`, `Closed` or `Canceled`; `Unreachable` or `Refused` when the
    /// pool has no connection left and cannot open one.
    #[track_caller]
    pub fn acquire(&self) -> Result<Conn> {
        let line = Location::caller();
        let lease = self.0.primary().lease_now(line)?;
        Ok(Conn::bound(self.0.clone(), lease, line))
    }

    /// As [`Self::acquire`], but only if a connection is idle. Never suspends.
    #[track_caller]
    pub fn try_acquire(&self) -> Option<Conn> {
        let line = Location::caller();
        let lease = self.0.primary().try_lease_now(line)?;
        Some(Conn::bound(self.0.clone(), lease, line))
    }

    /// Runs `body` as `#[with_conn]` would. Suspends.
    ///
    /// # Errors
    /// The body's.
    #[track_caller]
    pub fn with_conn<T, E: From<Error>>(&self, body: impl FnOnce(&Conn) -> Result<T, E>) -> Result<T, E> {
        self.scope().run(body)
    }

    /// The closure form of `#[with_conn(...)]` with options.
    pub fn scope(&self) -> Scope {
        Scope::on(self)
    }

    /// Opens connections to the primary up to `max_size`, and suspends until they are open.
    ///
    /// # Errors
    /// The first connect failure.
    pub fn fill(&self) -> Result<()> {
        fill_past_spare(self.0.primary(), self.0.primary().max_size(), Server::fill)
    }

    /// Changes `max_size`. Surplus connections are closed as they become idle. Never suspends.
    ///
    /// # Errors
    /// A size of zero.
    pub fn resize(&self, max_size: usize) -> Result<()> {
        self.0.iter().try_for_each(|server| server.resize(max_size))
    }

    /// Replaces every connection: idle ones now, borrowed ones when they are returned. Never suspends.
    pub fn retire(&self) {
        self.0.iter().for_each(|server| server.manager().retire_all());
    }

    /// Fails all waiters and later borrowers, then suspends until every connection is returned and closed.
    ///
    /// # Errors
    /// `Closed`, naming the holders, if some are still out after `timeout`. They are closed when they come back.
    pub fn close(&self, timeout: Duration) -> Result<()> {
        let started = Instant::now();
        self.0.iter().for_each(Server::start_closing);
        scopeguard::defer!(self.0.iter().for_each(|server| server.manager().spare.give_up()));
        self.0.iter().try_for_each(|server| server.close(timeout.saturating_sub(started.elapsed())))
    }

    /// The pool's sizes, counts, timings and holders. Never suspends.
    pub fn stats(&self) -> Stats {
        Stats::of(self.0.primary()).with_replicas(self.0.iter().skip(1).map(Stats::of).collect())
    }

    /// Asks the primary about its connections, from all clients. Suspends.
    ///
    /// # Errors
    /// Those of [`Self::acquire`] and of a query.
    #[track_caller]
    pub fn server_stats(&self) -> Result<ServerStats> {
        ServerStats::read(&self.acquire()?)
    }
}

impl Lend for Conn {
    type Pool = Pool;
    type Error = Error;

    fn error(error: Error) -> Error {
        error
    }

    fn lend<T, E: From<Error>>(
        pool: Pool,
        options: ScopeOptions,
        line: &'static Location<'static>,
        body: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<T, E> {
        Self::in_scope(pool.0, options.read_only, line, body)
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.0.iter().map(|server| (server.manager().name(), server))).finish()
    }
}
