use crate::{
    Error, Id, Result,
    sched::{
        queue::Queue,
        suspend::{Wait, suspend},
    },
};
use parking_lot::Mutex;
use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    sync::Arc,
    task::Poll,
    time::Duration,
};

/// A fair lock around a value, which may be held across waits. Clones share it, also between threads.
///
/// Waiters get it oldest first. A holder's panic releases it, and does not poison it.
pub struct Lock<T = ()>(Arc<Mutex<State<T>>>);

struct State<T> {
    /// Moves into the guard while the lock is held.
    value: Option<Box<T>>,
    holder: Option<Id>,
    waiters: Queue,
}

/// Access to the value of a [`Lock`]. Dropping it unlocks, and queues the next waiter.
#[must_use = "dropping the guard unlocks at once"]
pub struct LockGuard<'a, T = ()> {
    lock: &'a Lock<T>,
    value: Option<Box<T>>,
    /// It stays with the coroutine that is on record as the holder.
    not_send: PhantomData<std::sync::MutexGuard<'a, ()>>,
}

impl<T> State<T> {
    fn is_free(&self) -> bool {
        self.value.is_some() && self.waiters.called() == 0
    }

    fn call_next(&mut self) {
        if self.is_free()
            && let Some(next) = self.waiters.call_next()
        {
            next.queue();
        }
    }
}

impl<T> Lock<T> {
    /// Creates an unlocked lock around `value`.
    pub fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(State { value: Some(Box::new(value)), holder: None, waiters: Queue::default() })))
    }

    /// Suspends until the caller has the lock.
    ///
    /// # Errors
    /// `Misuse` if the calling coroutine holds it already, and otherwise as for [`wait`](crate::wait).
    pub fn lock(&self) -> Result<LockGuard<'_, T>> {
        self.lock_within(None)
    }

    /// Like [`lock`](Self::lock), but fails with `TimedOut` after `timeout`.
    pub fn lock_timeout(&self, timeout: Duration) -> Result<LockGuard<'_, T>> {
        self.lock_within(Some(timeout))
    }

    /// Takes the lock if nobody holds it or waits for it.
    pub fn try_lock(&self) -> Option<LockGuard<'_, T>> {
        let mut state = self.0.lock();
        state.is_free().then(|| self.take(&mut state))
    }

    fn lock_within(&self, timeout: Option<Duration>) -> Result<LockGuard<'_, T>> {
        let caller = crate::id();
        let mut ticket = scopeguard::guard(None, |ticket| {
            if let Some(number) = ticket {
                let mut state = self.0.lock();
                state.waiters.leave(number);
                state.call_next();
            }
        });
        suspend(Wait::Peer("Lock::lock"), timeout, |waiter| {
            let mut state = self.0.lock();
            let free = state.is_free();
            if caller.is_some() && state.holder == caller {
                Poll::Ready(Err(Error::misuse("this coroutine holds the Lock already")))
            } else if state.waiters.poll_turn(&mut ticket, free, waiter) {
                Poll::Ready(Ok(self.take(&mut state)))
            } else {
                Poll::Pending
            }
        })?
    }

    fn take(&self, state: &mut State<T>) -> LockGuard<'_, T> {
        state.holder = crate::id();
        LockGuard { lock: self, value: state.value.take(), not_send: PhantomData }
    }
}

impl<T> Drop for LockGuard<'_, T> {
    fn drop(&mut self) {
        let mut state = self.lock.0.lock();
        (state.value, state.holder) = (self.value.take(), None);
        state.call_next();
    }
}

impl<T> Deref for LockGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("a guard has the value until it is dropped")
    }
}

impl<T> DerefMut for LockGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("a guard has the value until it is dropped")
    }
}

impl<T> Clone for Lock<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Default> Default for Lock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> fmt::Debug for Lock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lock").field("locked", &!self.0.lock().is_free()).finish_non_exhaustive()
    }
}

impl<T: fmt::Debug> fmt::Debug for LockGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
