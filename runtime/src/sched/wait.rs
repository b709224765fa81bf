//! Waiting for a future.

use super::suspend::{Timeout, Wait, suspend};
use crate::Result;
use std::{pin::pin, task::Context, time::Duration};

/// Suspends the caller until `future` is ready. This turns any async library into plain calls.
///
/// It works in a coroutine, on a plain thread and in a coroutine of `may`'s scheduler. The future is polled inside a
/// tokio context. Off a worker, make a future that needs that context at its creation inside an `async` block.
///
/// # Errors
/// `Canceled`, or `TimedOut` inside [`timeout`](crate::timeout); the future is dropped. `Misuse` inside async code.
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
