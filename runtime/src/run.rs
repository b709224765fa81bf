//! Turning threads into workers.

use crate::{
    Error, Result,
    coroutine::join,
    diagnose::monitor,
    sched::{event_loop, fiber, foreign, origin::Site, worker::Worker},
    sys,
};
use std::{future::poll_fn, panic::Location, task::Poll};

/// Runs `f` as a coroutine on this thread, and returns its result once all coroutines and timers have ended.
///
/// The thread is a worker meanwhile. Async tasks that are still on its event loop at the end are dropped.
///
/// # Errors
/// - `Panicked` or `Canceled` if `f` unwound.
/// - `Deadlock` if all coroutines waited on each other. They are unwound, and their defers run.
/// - `Misuse` inside a coroutine or an async task.
#[track_caller]
pub fn run<T>(f: impl FnOnce() -> T) -> Result<T> {
    if Worker::current().is_some() || may::coroutine::is_coroutine() || foreign::in_async_code() {
        return Err(Error::misuse("co::run cannot be called inside co::run, a coroutine or an async task; use co::go"));
    }
    let site = Location::caller();
    // Now, while a failure can be returned: later the process may be out of descriptors.
    event_loop::try_background()?;
    let (runtime, remote) = event_loop::new(false)?;
    monitor::start();
    let mut value = None;
    let ended = sys::extend_lifetimes((), |extender| {
        let root = extender.erase(|| value = Some(f()));
        event_loop::serve(&runtime, remote, async |worker| run_root(worker, root, site).await)
    });
    // A name lookup whose coroutine gave up on it must not hold up the caller.
    runtime.shutdown_background();
    ended.map(|()| value.expect("the root coroutine returned"))
}

/// [`run`] for a closure that can fail, with one `Result` for both kinds of failure.
#[track_caller]
pub fn try_run<T, E: From<Error>>(f: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    run(f)?
}

async fn run_root(worker: &Worker, root: Box<dyn FnOnce()>, site: Site) -> Result<()> {
    let root = join::start::<()>(worker, fiber::job(root), site)?;
    poll_fn(|cx| {
        worker.runner.get_or_init(|| cx.waker().clone());
        let done = worker.remote.live.get() == 0 && worker.remote.timers.lock().is_empty();
        if done { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    worker.deadlock.get().cloned().map_or_else(|| root.join(), Err)
}
