//! The pool as borrowers see it.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    panic::Location,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use may_swoole_runtime::{self as co, Channel};
use parking_lot::Mutex;
use scopeguard::ScopeGuard;
use tokio::sync::Notify;

use super::{
    Borrower, Condition, Manager, Settings, Stats,
    jobs::Core,
    ledger::{Ledger, Loan},
};
use crate::{Error, ErrorKind, Result, timing::later};

/// A pool of the connections that `M` makes. Clones share it, across workers and threads.
pub struct Pool<M: Manager>(Arc<Core<M>>);

/// Lets a manager reach its own pool without keeping it alive.
pub(crate) struct WeakPool<M: Manager>(Weak<Core<M>>);

impl<M: Manager> WeakPool<M> {
    pub fn upgrade(&self) -> Option<Pool<M>> {
        self.0.upgrade().map(Pool)
    }
}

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

    pub(crate) fn new_cyclic(manager: impl FnOnce(WeakPool<M>) -> M, settings: Settings) -> Result<Self> {
        settings.validate()?;
        let core = Arc::new_cyclic(|core| Core {
            manager: manager(WeakPool(core.clone())),
            settings,
            ledger: Mutex::new(Ledger::new(settings, Instant::now())),
            job_done: Notify::new(),
        });
        Core::start_upkeep(Arc::downgrade(&core));
        Ok(Self(core))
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
        self.0.ledger.lock().stats(Instant::now())
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub(crate) fn max_size(&self) -> usize {
        self.0.ledger.lock().settings.max_size
    }

    pub(crate) fn note_fallback(&self) {
        self.0.ledger.lock().has_fallback = true;
    }

    pub(crate) fn is_down(&self) -> bool {
        self.0.ledger.lock().outage().is_some()
    }

    pub(crate) fn is_held_by(&self, borrower: Borrower) -> bool {
        self.0.ledger.lock().is_held_by(borrower)
    }

    pub(crate) fn doubt_idle(&self) {
        self.0.update(|ledger| ledger.doubt_idle(Instant::now()));
    }

    pub(crate) fn start_closing(&self) {
        self.0.update(|ledger| ledger.close(Instant::now()));
    }

    pub(crate) fn warm_up(&self) -> Result<()> {
        self.fill_to(self.0.settings.min_idle.max(1))
    }

    pub(crate) fn lease_now(&self, line: &'static Location<'static>) -> Result<Lease<M>> {
        let now = Instant::now();
        self.lease(Borrower::current(line), now, now)
    }

    pub(crate) fn try_lease_now(&self, line: &'static Location<'static>) -> Option<Lease<M>> {
        let now = Instant::now();
        self.try_lease(Borrower::current(line), now, now)
    }

    /// `asked` is when the caller first wanted a connection: it sets the place in the queue and the deadline. The caller
    /// passes `now` as well, because reading the clock is a good part of the cost of a borrow.
    pub(crate) fn lease(&self, borrower: Borrower, asked: Instant, now: Instant) -> Result<Lease<M>> {
        if let Some(lease) = self.try_lease(borrower, asked, now) {
            return Ok(lease);
        }
        let deadline = later(asked, self.0.settings.acquire_timeout);
        co::host::wait_until(self.lease_in_turn(borrower, asked, now), deadline).map_err(|error| {
            Error::from_wait(error, || self.0.ledger.lock().timed_out(asked.elapsed(), Instant::now()))
        })?
    }

    pub(crate) fn try_lease(&self, borrower: Borrower, asked: Instant, now: Instant) -> Option<Lease<M>> {
        loop {
            let loan = self.0.update(|ledger| ledger.lend_idle(borrower, co::host::loop_id(), asked, now))?;
            if let Some(lease) = Lease::new(self.0.clone(), loan).if_alive() {
                return Some(lease);
            }
        }
    }

    /// Waits without a time limit. Dropping the future gives up the place in the queue and loses nothing.
    pub(crate) async fn lease_in_turn(&self, borrower: Borrower, asked: Instant, mut now: Instant) -> Result<Lease<M>> {
        loop {
            let mailbox = Channel::new(1);
            let idle = self.0.update(|ledger| {
                let loan = ledger.lend_idle(borrower, co::host::loop_id(), asked, now);
                loan.ok_or_else(|| ledger.enqueue(borrower, mailbox.clone(), asked, now))
            });
            let lease = match idle {
                Ok(loan) => Lease::new(self.0.clone(), loan),
                Err(ticket) => {
                    let queued = scopeguard::guard(ticket?, |ticket| self.0.update(|ledger| ledger.dequeue(ticket)));
                    let answer = mailbox.pop_async().await?;
                    ScopeGuard::into_inner(queued);
                    answer?
                }
            };
            if let Some(lease) = lease.if_alive() {
                return Ok(lease);
            }
            now = Instant::now();
        }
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

/// A borrowed connection. Dropping it returns the connection and never suspends.
pub(crate) struct Lease<M: Manager> {
    core: Arc<Core<M>>,
    /// `None` only while it is being dropped.
    loan: Option<Loan<M::Connection>>,
}

impl<M: Manager> Lease<M> {
    pub(super) fn new(core: Arc<Core<M>>, loan: Loan<M::Connection>) -> Self {
        Self { core, loan: Some(loan) }
    }

    fn if_alive(mut self) -> Option<Self> {
        if let Some(loan) = self.loan.take_if(|loan| self.core.manager.is_dead(&mut loan.entry.connection)) {
            self.core.update(|ledger| ledger.write_off(loan));
            return None;
        }
        Some(self)
    }

    fn give_back(&mut self, judge: impl FnOnce(&M, &mut M::Connection) -> Condition) {
        let Some(loan) = self.loan.take() else { return };
        // The place is kept even if the manager panics.
        let mut returning = scopeguard::guard((loan, Condition::Broken), |(loan, condition)| {
            let (event_loop, now) = (co::host::loop_id(), Instant::now());
            self.core.update(|ledger| ledger.take_back(loan, condition, event_loop, now));
        });
        returning.1 = judge(&self.core.manager, &mut returning.0.entry.connection);
    }
}

impl<M: Manager> Deref for Lease<M> {
    type Target = M::Connection;

    fn deref(&self) -> &M::Connection {
        &self.loan.as_ref().expect("a live lease has its loan").entry.connection
    }
}

impl<M: Manager> DerefMut for Lease<M> {
    fn deref_mut(&mut self) -> &mut M::Connection {
        &mut self.loan.as_mut().expect("a live lease has its loan").entry.connection
    }
}

impl<M: Manager> Drop for Lease<M> {
    fn drop(&mut self) {
        self.give_back(M::condition);
    }
}

/// A borrowed connection, which stays with the coroutine or thread that took it.
///
/// Dropping it returns the connection and never suspends. One that a panic drops is closed instead, because it may be
/// in the middle of a command.
pub struct Pooled<M: Manager>(Lease<M>, PhantomData<*const ()>);

impl<M: Manager> Pooled<M> {
    fn new(lease: Lease<M>) -> Self {
        Self(lease, PhantomData)
    }

    /// Closes the connection instead of returning it, like `put(null)` in Swoole. The pool opens another when needed.
    pub fn discard(mut self) {
        self.0.give_back(|_, _| Condition::Broken);
    }
}

impl<M: Manager> Deref for Pooled<M> {
    type Target = M::Connection;

    fn deref(&self) -> &M::Connection {
        &self.0
    }
}

impl<M: Manager> DerefMut for Pooled<M> {
    fn deref_mut(&mut self) -> &mut M::Connection {
        &mut self.0
    }
}

impl<M: Manager> Drop for Pooled<M> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.give_back(|_, _| Condition::Broken);
        }
    }
}
