//! The pool as borrowers see it.

mod driver;
mod jobs;
mod lease;

use std::{
    fmt,
    panic::Location,
    sync::Arc,
    time::{Duration, Instant},
};

pub use driver::WeakPool;
use jobs::Core;
pub use lease::{Lease, Pooled};
use may_swoole_runtime as co;

use crate::{Error, ErrorKind, Manager, Result, Settings, Stats};

/// A pool of the connections that `M` makes. Clones share it, across workers and threads.
pub struct Pool<M: Manager>(Arc<Core<M>>);

impl<M: Manager> Pool<M> {
    /// Makes a pool and suspends until it has `min_idle` connections, or one at least.
    ///
    /// # Errors
    /// A wrong setting, or the failure of a connect.
    pub fn new(manager: M, settings: Settings) -> Result<Self> {
        let pool = Self::new_lazy(manager, settings)?;
        pool.warm_up()?;
        Ok(pool)
    }

    /// Makes a pool without waiting for a connection.
    ///
    /// # Errors
    /// A wrong setting.
    pub fn new_lazy(manager: M, settings: Settings) -> Result<Self> {
        Self::new_cyclic(|_| manager, settings)
    }

    /// The manager that the pool was made with.
    pub fn manager(&self) -> &M {
        &self.0.manager
    }

    /// Borrows a connection, suspending for up to `acquire_timeout`. Callers are served in order of arrival.
    ///
    /// # Errors
    /// `AcquireTimeout`, `Overloaded`, `WouldDeadlock`, `Closed` or `Canceled`, or the last connect failure when the
    /// pool has no connection left.
    #[track_caller]
    pub fn acquire(&self) -> Result<Pooled<M>> {
        self.lease_now(Location::caller()).map(Pooled::new)
    }

    /// Borrows a connection if one is idle. Never suspends.
    #[track_caller]
    pub fn try_acquire(&self) -> Option<Pooled<M>> {
        self.try_lease_now(Location::caller()).map(Pooled::new)
    }

    /// Opens connections up to `max_size`, and suspends until they are open.
    ///
    /// # Errors
    /// The first connect failure.
    pub fn fill(&self) -> Result<()> {
        self.fill_to(usize::MAX)
    }

    /// Changes `max_size`. Surplus connections are closed as they become idle. Never suspends.
    ///
    /// # Errors
    /// A size of zero.
    pub fn resize(&self, max_size: usize) -> Result<()> {
        self.0.update(|ledger| ledger.resize(max_size, Instant::now()))
    }

    /// Replaces every connection: idle ones now, borrowed ones when they are returned. Never suspends.
    pub fn retire(&self) {
        self.0.update(|ledger| ledger.retire(Instant::now()));
    }

    /// Fails all waiters and later borrowers, then suspends until every connection is returned and closed.
    ///
    /// # Errors
    /// `Closed`, naming the holders, if some are still out after `timeout`. They are closed when they come back.
    pub fn close(&self, timeout: Duration) -> Result<()> {
        self.start_closing();
        let all_closed = self.until(|| (self.0.ledger.lock().places_taken() == 0).then_some(()));
        co::wait_timeout(all_closed, timeout).map_err(|error| {
            Error::from_wait(error, || {
                let state = self.0.ledger.lock().describe(Instant::now());
                Error::new(ErrorKind::Closed, format!("the pool is closed, but not every connection is back: {state}"))
            })
        })
    }

    /// The pool's sizes, counts, timings and holders. Never suspends.
    pub fn stats(&self) -> Stats {
        Stats { name: self.manager().name(), ..self.0.ledger.lock().stats(Instant::now()) }
    }

    fn fill_to(&self, size: usize) -> Result<()> {
        self.0.update(|ledger| ledger.start_fill(size, Instant::now()));
        co::wait(self.until(|| self.0.ledger.lock().fill_result()))?
    }

    async fn until<T>(&self, reached: impl Fn() -> Option<T>) -> T {
        loop {
            let job_done = self.0.job_done.notified();
            match reached() {
                Some(value) => return value,
                None => job_done.await,
            }
        }
    }
}

impl<M: Manager> Clone for Pool<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Manager> fmt::Debug for Pool<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.0.ledger.lock().describe(Instant::now());
        write!(f, "Pool({state})")
    }
}
