//! The MySQL pool: a primary, and any replicas.

use std::{
    fmt,
    panic::Location,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use crate::{Builder, Conn, Error, ErrorKind, Result, Scope, ServerStats, Stats, server::Server};

static DEFAULT: OnceLock<Pool> = OnceLock::new();

/// A pool of MySQL or MariaDB connections. Clones share it, across workers, threads and `may` coroutines.
#[derive(Clone)]
pub struct Pool(Arc<Servers>);

struct Servers {
    primary: Server,
    replicas: Vec<Server>,
    next_replica: AtomicUsize,
}

impl Pool {
    /// Starts a pool for `url`: `mysql://user:password@host:3306/database`, or PDO's `mysql:host=...;dbname=...`.
    pub fn builder(url: impl AsRef<str>) -> Builder {
        Builder::new(url.as_ref())
    }

    pub(crate) fn new(primary: Server, replicas: Vec<Server>) -> Self {
        replicas.iter().for_each(Server::note_fallback);
        Self(Arc::new(Servers { primary, replicas, next_replica: 0.into() }))
    }

    /// Makes this the pool that `#[with_conn]` uses when it names none, for the life of the process.
    ///
    /// # Errors
    /// If there is one already.
    pub fn set_default(&self) -> Result<()> {
        DEFAULT.set(self.clone()).map_err(|_| Error::new(ErrorKind::Config, "the default pool is already set"))
    }

    /// The pool that [`Self::set_default`] was called on.
    ///
    /// # Errors
    /// If there is none.
    pub fn default_pool() -> Result<&'static Self> {
        let problem =
            "there is no default pool: call `set_default` on one at start-up, or write `#[with_conn(pool = ...)]`";
        DEFAULT.get().ok_or_else(|| Error::new(ErrorKind::Config, problem))
    }

    /// Takes a connection to the primary for the caller alone, suspending for up to `acquire_timeout`. Callers are
    /// served in order of arrival. `#[with_conn]` functions do not use this connection, but take their own.
    ///
    /// # Errors
    /// `AcquireTimeout`, `Overloaded`, `WouldDeadlock`, `Closed` or `Canceled`; `Unreachable` or `Refused` when the
    /// pool has no connection left and cannot open one.
    #[track_caller]
    pub fn acquire(&self) -> Result<Conn> {
        let line = Location::caller();
        let lease = self.0.primary.lease_now(line)?;
        Ok(Conn::bound(self.clone(), lease, line))
    }

    /// As [`Self::acquire`], but only if a connection is idle. Never suspends.
    #[track_caller]
    pub fn try_acquire(&self) -> Option<Conn> {
        let line = Location::caller();
        let lease = self.0.primary.try_lease_now(line)?;
        Some(Conn::bound(self.clone(), lease, line))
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
        Scope::new(Ok(self.clone()))
    }

    /// Opens connections to the primary up to `max_size`, and suspends until they are open.
    ///
    /// # Errors
    /// The first connect failure.
    pub fn fill(&self) -> Result<()> {
        self.0.primary.fill()
    }

    /// Changes `max_size`. Surplus connections are closed as they become idle. Never suspends.
    ///
    /// # Errors
    /// A size of zero.
    pub fn resize(&self, max_size: usize) -> Result<()> {
        self.servers().try_for_each(|server| server.resize(max_size))
    }

    /// Replaces every connection: idle ones now, borrowed ones when they are returned. Never suspends.
    pub fn retire(&self) {
        self.servers().for_each(|server| server.manager().retire_all());
    }

    /// Fails all waiters and later borrowers, then suspends until every connection is returned and closed.
    ///
    /// # Errors
    /// `Closed`, naming the holders, if some are still out after `timeout`. They are closed when they come back.
    pub fn close(&self, timeout: Duration) -> Result<()> {
        let started = Instant::now();
        self.servers().for_each(Server::start_closing);
        self.servers().try_for_each(|server| server.close(timeout.saturating_sub(started.elapsed())))
    }

    /// The pool's sizes, counts, timings and holders. Never suspends.
    pub fn stats(&self) -> Stats {
        Stats::of(&self.0.primary).with_replicas(self.0.replicas.iter().map(Stats::of).collect())
    }

    /// Asks the primary about its connections, from all clients. Suspends.
    ///
    /// # Errors
    /// Those of [`Self::acquire`] and of a query.
    #[track_caller]
    pub fn server_stats(&self) -> Result<ServerStats> {
        ServerStats::read(&self.acquire()?)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn server(&self, replica: Option<usize>) -> &Server {
        replica.map_or(&self.0.primary, |index| &self.0.replicas[index])
    }

    /// The next replica in turn that is not known to be down.
    pub(crate) fn pick_replica(&self) -> Option<usize> {
        let Servers { replicas, next_replica, .. } = &*self.0;
        let live: Vec<usize> = (0..replicas.len()).filter(|index| !replicas[*index].is_down()).collect();
        (!live.is_empty()).then(|| live[next_replica.fetch_add(1, Relaxed) % live.len()])
    }

    pub(crate) fn servers(&self) -> impl Iterator<Item = &Server> {
        std::iter::once(&self.0.primary).chain(&self.0.replicas)
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.servers().map(|server| (server.manager().name(), server))).finish()
    }
}
