//! Running blocking calls off the worker.

use crate::{
    Error, ErrorKind, Result, config, hook_flags,
    sched::{
        event_loop::{is_plain_thread, try_background},
        fiber::catch,
        suspend::check_interrupt,
        wait::wait,
        worker::Worker,
    },
};
use std::cell::Cell;
use tokio::{runtime::Handle, sync::Semaphore};
use tracing::Span;

thread_local!(static IS_IN_CALL: Cell<bool> = const { Cell::new(false) });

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
    // Calls from these very threads would otherwise wait for each other.
    if is_plain_thread() && IS_IN_CALL.get() && FREE_THREADS.available_permits() == 0 {
        return catch(f);
    }
    let thread = wait(FREE_THREADS.acquire())?;
    check_interrupt()?;
    let span = Span::current();
    on_threads_of(&try_background()?.runtime, move || {
        let _thread = thread;
        IS_IN_CALL.set(true);
        scopeguard::defer!(IS_IN_CALL.set(false));
        span.in_scope(f)
    })
}

/// Runs `f` on one of the threads that the caller's event loop has for libraries, where no [`blocking`] call delays it.
pub(crate) fn on_own_threads<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    on_threads_of(&Worker::required("this call")?.remote.runtime, f)
}

fn on_threads_of<T: Send + 'static>(runtime: &Handle, f: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let paused = hook_flags::pause();
    // tokio panics if the system refuses it a first thread.
    let call = catch(|| runtime.spawn_blocking(|| catch(f))).map_err(|error| Error::new(ErrorKind::Limit, error))?;
    drop(paused);
    let mut call = scopeguard::guard(call, |call| call.abort());
    wait(&mut *call)?.unwrap_or_else(|_| Err(ErrorKind::Canceled.into()))
}

/// [`blocking`] for a closure that can fail, with one `Result` for both kinds of failure.
pub fn try_blocking<T, E>(f: impl FnOnce() -> Result<T, E> + Send + 'static) -> Result<T, E>
where
    T: Send + 'static,
    E: From<Error> + Send + 'static,
{
    blocking(f)?
}
