//! Waiting on a plain thread, or in a coroutine of `may`'s own scheduler. The background worker drives the I/O.
//!
//! Such a coroutine may wake on another thread, so whatever touches a thread-local is in a function that is never
//! inlined and never parks.

use super::{
    event_loop::background,
    suspend::{self, Expiry, IsReady, Limit, Stop, Timeout, Wait, Waiter},
};
use crate::ErrorKind;
use may::{coroutine::ParkError, sync::Blocker};
use parking_lot::Mutex;
use std::{
    cell::Cell,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake, Waker},
    thread,
    time::{Duration, Instant},
};
use tokio::task::coop;

/// Waits that a thread's state does not reveal: those of `may` coroutines, and those for I/O.
pub(crate) static HIDDEN_WAITS: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
struct Local {
    limit: Cell<Limit>,
    polling: Cell<bool>,
}

impl Local {
    fn in_async_code(&self) -> bool {
        self.polling.get() || in_async_task()
    }
}

// On a plain thread this is a thread-local.
may::coroutine_local!(static LOCAL: Local = Local::default());

#[inline(never)]
pub(crate) fn with_limit<R>(f: impl FnOnce(&Cell<Limit>) -> R) -> R {
    LOCAL.with(|local| f(&local.limit))
}

pub(crate) fn in_async_code() -> bool {
    LOCAL.with(Local::in_async_code)
}

#[derive(Default)]
struct Signal(Mutex<SignalState>);

#[derive(Default)]
struct SignalState {
    woken: bool,
    /// Only the waiter may drop this: a `Blocker` can yield in its `Drop`, which would move one of our coroutines.
    blocker: Option<Arc<Blocker>>,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        let mut state = self.0.lock();
        state.woken = true;
        if let Some(blocker) = &state.blocker {
            blocker.unpark();
        }
    }
}

impl Signal {
    fn park(&self, timeout: Option<Duration>) -> Result<(), ParkError> {
        let blocker = Blocker::current();
        scopeguard::defer!(*self.0.lock() = SignalState::default());
        let mut state = self.0.lock();
        if state.woken {
            return Ok(());
        }
        state.blocker = Some(blocker.clone());
        drop(state);
        blocker.park(timeout)
    }
}

pub(crate) fn suspend_until(wait: Wait, timeout: Timeout, is_ready: IsReady<'_>) -> Result<(), Stop> {
    LOCAL.with(|local| {
        if local.in_async_code() {
            return suspend::without_waiting(wait, is_ready);
        }
        let signal = Arc::new(Signal::default());
        let waker = Waker::from(signal.clone());
        let waiter = Waiter::new(&waker);
        let mut is_ready = || {
            local.polling.set(true);
            scopeguard::defer!(local.polling.set(false));
            if wait == Wait::Future { in_background(&mut || is_ready(&waiter)) } else { is_ready(&waiter) }
        };
        if is_ready() {
            return Ok(());
        }
        let is_coroutine = may::coroutine::is_coroutine();
        if is_coroutine && is_panicking() {
            return Err(suspend::while_unwinding());
        }

        let hidden = usize::from(is_coroutine || wait == Wait::Future);
        HIDDEN_WAITS.fetch_add(hidden, Relaxed);
        scopeguard::defer! { HIDDEN_WAITS.fetch_sub(hidden, Relaxed); }
        let expiry = Expiry::new(timeout, local.limit.get());
        // `may`'s timers lose short timeouts, so its coroutines use the background worker's.
        let mut timer = pin!(
            expiry.at.filter(|_| is_coroutine).map(|at| { in_background(&mut || tokio::time::sleep_until(at.into())) })
        );
        loop {
            let (elapsed, left) = match timer.as_mut().as_pin_mut() {
                Some(mut timer) => {
                    (in_background(&mut || timer.as_mut().poll(&mut Context::from_waker(&waker))).is_ready(), None)
                }
                None => {
                    let left = expiry.at.map(|at| at.saturating_duration_since(Instant::now()));
                    (left == Some(Duration::ZERO), left)
                }
            };
            let canceled = !elapsed && signal.park(left) == Err(ParkError::Canceled);
            if is_ready() {
                return Ok(());
            } else if canceled {
                return Err(Stop::Failed(ErrorKind::Canceled.into()));
            } else if elapsed {
                return Err(expiry.expire(&local.limit));
            }
        }
    })
}

#[inline(never)]
fn in_background<R>(f: &mut dyn FnMut() -> R) -> R {
    let _context = background().runtime.enter();
    f()
}

#[inline(never)]
fn is_panicking() -> bool {
    thread::panicking()
}

/// Whether a tokio runtime is polling the caller. Its blocking threads have a runtime too, but no budget to run out of.
#[inline(never)]
fn in_async_task() -> bool {
    const MORE_THAN_ANY_BUDGET: usize = 256;
    if tokio::runtime::Handle::try_current().is_err() {
        return false;
    }
    let cx = &mut Context::from_waker(Waker::noop());
    let _restores_budget = coop::poll_proceed(cx);
    (0..MORE_THAN_ANY_BUDGET).any(|_| coop::poll_proceed(cx).map(|unit| unit.made_progress()) == Poll::Pending)
}
