//! What a client that is built on the pool needs beyond the users' interface.

use std::{
    panic::Location,
    sync::{Arc, Weak},
    time::Instant,
};

use may_swoole_runtime::{self as co, Channel, host::later};
use parking_lot::Mutex;
use scopeguard::ScopeGuard;
use tokio::sync::Notify;

use super::{Core, Lease, Pool};
use crate::{Error, Manager, Result, Settings, borrower::Borrower, ledger::Ledger};

/// Lets a manager reach its own pool without keeping it alive.
pub struct WeakPool<M: Manager>(Weak<Core<M>>);

impl<M: Manager> WeakPool<M> {
    /// The pool, unless it has been dropped.
    pub fn upgrade(&self) -> Option<Pool<M>> {
        self.0.upgrade().map(Pool)
    }
}

#[doc(hidden)]
impl<M: Manager> Pool<M> {
    /// As [`Self::new_lazy`], for a manager that needs its own pool.
    pub fn new_cyclic(manager: impl FnOnce(WeakPool<M>) -> M, settings: Settings) -> Result<Self> {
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

    /// The settings that it was made with.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The present `max_size`.
    pub fn max_size(&self) -> usize {
        self.0.ledger.lock().settings.max_size
    }

    /// Says that callers have another pool to turn to, so that they fail early in an outage.
    pub fn note_fallback(&self) {
        self.0.ledger.lock().has_fallback = true;
    }

    /// Whether it has no working connection and cannot open one.
    pub fn is_down(&self) -> bool {
        self.0.ledger.lock().outage().is_some()
    }

    /// Whether a connect is under way.
    pub fn is_connecting(&self) -> bool {
        self.0.ledger.lock().connecting > 0
    }

    /// Whether `borrower` holds one of its connections.
    pub fn is_held_by(&self, borrower: Borrower) -> bool {
        self.0.ledger.lock().is_held_by(borrower)
    }

    /// Has every idle connection checked before it is lent.
    pub fn doubt_idle(&self) {
        self.0.update(|ledger| ledger.doubt_idle(Instant::now()));
    }

    /// As [`Self::close`], without the wait.
    pub fn start_closing(&self) {
        self.0.update(|ledger| ledger.close(Instant::now()));
    }

    /// Suspends until it has `min_idle` connections, or one at least.
    pub fn warm_up(&self) -> Result<()> {
        self.fill_to(self.0.settings.min_idle.max(1))
    }

    /// As [`Self::acquire`], for the caller at `line`.
    pub fn lease_now(&self, line: &'static Location<'static>) -> Result<Lease<M>> {
        let now = Instant::now();
        self.lease(Borrower::current(line), now, now)
    }

    /// As [`Self::try_acquire`], for the caller at `line`.
    pub fn try_lease_now(&self, line: &'static Location<'static>) -> Option<Lease<M>> {
        let now = Instant::now();
        self.try_lease(Borrower::current(line), now, now)
    }

    /// `asked` is when the caller first wanted a connection: it sets the place in the queue and the deadline. The caller
    /// passes `now` as well, because reading the clock is a good part of the cost of a borrow.
    pub fn lease(&self, borrower: Borrower, asked: Instant, now: Instant) -> Result<Lease<M>> {
        if let Some(lease) = self.try_lease(borrower, asked, now) {
            return Ok(lease);
        }
        let deadline = later(asked, self.0.settings.acquire_timeout);
        co::host::wait_until(self.lease_in_turn(borrower, asked, now), deadline).map_err(|error| {
            Error::from_wait(error, || self.0.ledger.lock().timed_out(asked.elapsed(), Instant::now()))
        })?
    }

    /// As [`Self::lease`], but only if a connection is idle.
    pub fn try_lease(&self, borrower: Borrower, asked: Instant, now: Instant) -> Option<Lease<M>> {
        loop {
            let entry = self.0.update(|ledger| ledger.lend_idle(borrower, co::host::loop_id(), asked, now))?;
            if let Some(lease) = Lease::new(self.0.clone(), entry).if_alive() {
                return Some(lease);
            }
        }
    }

    /// Waits without a time limit. Dropping the future gives up the place in the queue and loses nothing.
    pub async fn lease_in_turn(&self, borrower: Borrower, asked: Instant, mut now: Instant) -> Result<Lease<M>> {
        loop {
            let mailbox = Channel::new(1);
            let idle = self.0.update(|ledger| {
                let entry = ledger.lend_idle(borrower, co::host::loop_id(), asked, now);
                entry.ok_or_else(|| ledger.enqueue(borrower, mailbox.clone(), asked, now))
            });
            let lease = match idle {
                Ok(entry) => Lease::new(self.0.clone(), entry),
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

    /// Whether both are clones of one pool.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
