//! Waiting for futures, time and blocking calls.

use crate::{
    ErrorKind, Result, deadlines,
    fiber::catch,
    suspend::{Limit, Stop, Timeout, Wait, check_interrupt, suspend, with_limit},
    worker::Worker,
};
use std::{
    pin::pin,
    task::{Context, Poll},
    time::{Duration, Instant},
};

/// Suspends the caller until `future` is ready. This turns any async library into plain calls.
///
/// It works in a coroutine, on a plain thread and in a coroutine of `may`'s scheduler. The future is polled inside a
/// tokio context. Off a worker, make a future that needs that context at its creation inside an `async` block.
///
/// # Errors
/// `Canceled`, or `TimedOut` inside [`timeout`]; the future is dropped. `Misuse` inside async code.
pub fn wait<F: IntoFuture>(future: F) -> Result<F::Output> {
    wait_within(future, None)
}

/// Like [`wait`], but fails with `TimedOut` after `timeout`. A future that is ready by then still wins.
pub fn wait_timeout<F: IntoFuture>(future: F, timeout: Duration) -> Result<F::Output> {
    wait_within(future, Some(timeout))
}

pub(crate) fn wait_within<F: IntoFuture>(future: F, timeout: impl Into<Timeout>) -> Result<F::Output> {
    let mut future = pin!(future.into_future());
    Ok(suspend(Wait::Future, timeout, |waiter| future.as_mut().poll(&mut Context::from_waker(waiter.waker)))?)
}

/// Suspends the caller for at least `duration`. `Duration::ZERO` lets the coroutines that are ready run first.
///
/// # Errors
/// As for [`wait`].
pub fn sleep(duration: Duration) -> Result<()> {
    // With no overdue deadline to wait behind, the back of the ready queue is the same place and far cheaper.
    let is_punctual = |worker: &Worker| worker.deadlines.borrow().first().is_none_or(|at| at > Instant::now());
    if duration.is_zero() && Worker::current().as_deref().is_some_and(is_punctual) {
        let mut has_yielded = false;
        suspend(Wait::Time, None, |waiter| {
            if std::mem::replace(&mut has_yielded, true) {
                return Poll::Ready(());
            }
            waiter.waker.wake_by_ref();
            Poll::Pending
        })?;
        return check_interrupt();
    }
    match suspend(Wait::Time, Some(duration), |_| Poll::Pending) {
        Ok(()) | Err(Stop::Elapsed) => Ok(()),
        Err(Stop::Failed(error)) => Err(error),
    }
}

/// Calls `f` with a time limit: once `duration` has passed, each wait inside fails with `TimedOut`.
///
/// Nothing unwinds, and code that does not wait is not interrupted. Limits nest, and the earliest holds. Coroutines
/// started inside with [`go`](crate::go) do not inherit it.
///
/// # Errors
/// `TimedOut` if the limit failed a wait. What `f` returned is then dropped, unless a database write inside has ended
/// with an unknown outcome: then it is returned, so that this error is not taken for a plain timeout.
pub fn timeout<T>(duration: Duration, f: impl FnOnce() -> T) -> Result<T> {
    let own = deadlines::after(duration);
    with_limit(|limit| {
        let outer = limit.get();
        let at = own.into_iter().chain(outer.at).min();
        limit.set(Limit { at, ..Limit::default() });
        scopeguard::defer! {
            let Limit { hit, keeps_value, .. } = limit.get();
            let hit = outer.hit || (hit && at == outer.at);
            limit.set(Limit { at: outer.at, hit, keeps_value: outer.keeps_value || keeps_value });
        }
        let value = f();
        if limit.get().hit && !limit.get().keeps_value { Err(ErrorKind::TimedOut.into()) } else { Ok(value) }
    })
}

/// Runs `f` on a pool of threads, and suspends the caller until it returns. For blocking and CPU-heavy calls.
///
/// # Errors
/// `Panicked` if `f` panics, and otherwise as for [`wait`]. After a cancel or a timeout `f` still runs to its end.
pub fn blocking<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    wait(async { tokio::task::spawn_blocking(|| catch(f)).await })?.unwrap_or_else(|_| Err(ErrorKind::Canceled.into()))
}
