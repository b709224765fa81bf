use crate::{
    Error, Result,
    sched::{event::Event, suspend::Wakeup},
};
use parking_lot::Mutex;
use std::{fmt, sync::Arc, time::Duration};

/// A count of unfinished work, for one caller to wait on. Clones share it. It can be reused.
#[derive(Clone)]
pub struct WaitGroup(Arc<Mutex<State>>);

struct State {
    count: usize,
    waiter: Option<Arc<Event>>,
}

impl WaitGroup {
    /// Creates a group that starts at `count`.
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Mutex::new(State { count, waiter: None })))
    }

    /// Raises the count.
    ///
    /// # Errors
    /// `Misuse` during a wait, or if the count would overflow.
    pub fn add(&self, count: usize) -> Result<()> {
        let mut state = self.0.lock();
        if state.waiter.is_some() {
            return Err(Error::misuse("WaitGroup::add was called during a wait"));
        }
        state.count = state.count.checked_add(count).ok_or_else(|| Error::misuse("the WaitGroup's count overflows"))?;
        Ok(())
    }

    /// Lowers the count by one. At zero, a waiter on the caller's worker runs before this returns.
    ///
    /// # Errors
    /// `Misuse` if the count is zero.
    pub fn done(&self) -> Result<()> {
        let mut state = self.0.lock();
        let count = state.count.checked_sub(1);
        state.count = count.ok_or_else(|| Error::misuse("WaitGroup::done was called more often than add"))?;
        let waiter = state.waiter.take_if(|_| count == Some(0));
        drop(state);
        waiter.iter().flat_map(|waiter| waiter.set()).for_each(Wakeup::run);
        Ok(())
    }

    /// Suspends until the count is zero.
    ///
    /// # Errors
    /// `Misuse` if another caller is waiting, and otherwise as for [`wait`](crate::wait).
    pub fn wait(&self) -> Result<()> {
        self.wait_within(None)
    }

    /// Like [`wait`](Self::wait), but fails with `TimedOut` after `timeout`, and leaves the count alone.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        self.wait_within(Some(timeout))
    }

    fn wait_within(&self, timeout: Option<Duration>) -> Result<()> {
        let mut state = self.0.lock();
        if state.waiter.is_some() {
            return Err(Error::misuse("the WaitGroup already has a waiter"));
        } else if state.count == 0 {
            return Ok(());
        }
        let zero = state.waiter.insert(Arc::default()).clone();
        drop(state);
        scopeguard::defer! { self.0.lock().waiter.take_if(|waiter| Arc::ptr_eq(waiter, &zero)); }
        zero.wait("WaitGroup::wait", timeout)
    }

    /// The current count.
    pub fn count(&self) -> usize {
        self.0.lock().count
    }
}

impl Default for WaitGroup {
    fn default() -> Self {
        Self::new(0)
    }
}

impl fmt::Debug for WaitGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitGroup").field("count", &self.count()).finish()
    }
}
