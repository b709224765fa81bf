//! Turning threads into workers.

use crate::{
    Error, ErrorKind, Result, driver, fiber, foreign, monitor,
    registry::{Remote, Site, WORKERS},
    sys, threads,
    worker::Worker,
};
use std::{
    future::poll_fn,
    panic::Location,
    sync::{Arc, LazyLock, Once},
    task::Poll,
    thread,
    time::Duration,
};
use tokio::runtime::{Builder, Runtime};

/// The name that `may`'s own threads inherit when we are first to use `may`.
pub(crate) const MAY_THREADS: &str = "may-scheduler";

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
    let (runtime, remote) = new_loop(false)?;
    let mut value = None;
    let ended = sys::lend((), |lender| {
        let root = lender.erase(|| value = Some(f()));
        serve(&runtime, remote, async |worker| run_root(worker, root, site).await)
    });
    // A blocking call whose coroutine gave up on it must not hold up the caller.
    runtime.shutdown_background();
    ended.map(|()| value.expect("the root coroutine returned"))
}

async fn run_root(worker: &Worker, root: Box<dyn FnOnce()>, site: Site) -> Result<()> {
    let root = crate::join::start::<()>(worker, fiber::job(root), site)?;
    poll_fn(|cx| {
        worker.runner.get_or_init(|| cx.waker().clone());
        let done = worker.remote.live.get() == 0 && worker.remote.timers.lock().is_empty();
        if done { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    worker.deadlock.get().cloned().map_or_else(|| root.join(), Err)
}

fn new_loop(is_background: bool) -> Result<(Runtime, Arc<Remote>)> {
    static STARTED: Once = Once::new();
    let runtime = Builder::new_current_thread()
        .enable_all()
        // Finishing a few sockets' work before taking on more keeps few stacks in use, and those in the cache.
        .max_io_events_per_tick(128)
        .event_interval(256)
        .thread_name("co-blocking")
        .thread_keep_alive(Duration::from_secs(1))
        .build()
        .map_err(|error| Error::new(ErrorKind::Limit, format_args!("cannot create an event loop: {error}")))?;
    STARTED.call_once(|| {
        start_may();
        monitor::start();
    });
    let remote = Remote::new(runtime.handle().clone(), is_background);
    WORKERS.write().push(remote.clone());
    Ok((runtime, remote))
}

/// The first coroutine starts `may`'s scheduler, which by default maps 1,000 stacks (8 MiB resident) that we never use.
/// Its pool still grows to the configured size for those who do.
fn start_may() {
    let start = || {
        let capacity = may::config().get_pool_capacity();
        may::config().set_pool_capacity(1);
        let _ = sys::Stack::new(crate::config::stack_size(), || {}).map(|stack| stack.resume());
        may::config().set_pool_capacity(capacity);
    };
    // If this fails, the first real coroutine starts it.
    let _ = thread::Builder::new().name(MAY_THREADS.into()).spawn(start).map(thread::JoinHandle::join);
}

fn serve<T>(runtime: &Runtime, remote: Arc<Remote>, main: impl AsyncFnOnce(&Worker) -> T) -> T {
    if let Some(thread) = threads::current() {
        remote.thread.get_or_init(|| thread);
    }
    let worker = Worker::install(remote.clone());
    scopeguard::defer! {
        WORKERS.write().retain(|other| other.id != remote.id);
        remote.set_driver(None);
    }
    runtime.block_on(async {
        tokio::spawn(driver::drive());
        main(&worker).await
    })
}

/// The worker that serves callers who have none. It starts at first use and never ends.
pub(crate) fn background() -> &'static Remote {
    static BACKGROUND: LazyLock<Arc<Remote>> = LazyLock::new(|| {
        let (runtime, remote) = new_loop(true).expect("the background worker needs an event loop");
        let served = remote.clone();
        let main = move || {
            sys::unpin_thread();
            serve(&runtime, served, async |_| {
                // tokio makes a system call for each timer that is the earliest. This one nearly always is.
                loop {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            })
        };
        thread::Builder::new().name("co-background".into()).spawn(main).expect("the background worker needs a thread");
        remote
    });
    &BACKGROUND
}
