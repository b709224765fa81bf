//! Running blocking calls off the worker.

use crate::{
    Error, ErrorKind, Result, config,
    sched::{event_loop::background, fiber::catch, suspend::check_interrupt, wait::wait},
};
use tokio::sync::Semaphore;
use tracing::Span;

/// A call waits here for a thread, and not in tokio's queue, so that it is gone once its caller gives up.
static FREE_THREADS: Semaphore = Semaphore::const_new(config::BLOCKING_THREADS);

/// Runs `f` on another thread, and suspends the caller until it returns. For files and heavy computing.
///
/// The process has up to 512 such threads. Further calls wait their turn.
///
/// # Errors
/// `Panicked` if `f` panics, and otherwise as for [`wait`](crate::wait). After a cancel or a timeout, an `f` that has
/// started runs to its end, and one that has not never starts.
pub fn blocking<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let thread = wait(FREE_THREADS.acquire())?;
    check_interrupt()?;
    let span = Span::current();
    let call = move || {
        let _thread = thread;
        catch(|| span.in_scope(f))
    };
    wait(async { background().runtime.spawn_blocking(call).await })?.unwrap_or_else(|_| Err(ErrorKind::Canceled.into()))
}

/// [`blocking`] for a closure that can fail, with one `Result` for both kinds of failure.
pub fn try_blocking<T, E>(f: impl FnOnce() -> Result<T, E> + Send + 'static) -> Result<T, E>
where
    T: Send + 'static,
    E: From<Error> + Send + 'static,
{
    blocking(f)?
}
