//! Making and running the event loop of a worker.

use super::{
    driver,
    registry::{Remote, WORKERS},
    worker::Worker,
};
use crate::{Error, ErrorKind, Result, config, hook_flags, sys};
use rustix::{
    process::getpid,
    thread::{sched_getaffinity, sched_setaffinity},
};
use std::{
    sync::{Arc, LazyLock, Once},
    thread,
    time::Duration,
};
use tokio::runtime::{Builder, Runtime};

/// The name that `may`'s own threads inherit when we are first to use `may`.
pub(crate) const MAY_THREADS: &str = "may-scheduler";
/// The threads that each event loop has for the files and name lookups of async libraries.
const LIBRARY_THREADS: usize = 32;

pub(crate) fn new(is_background: bool) -> Result<(Runtime, Arc<Remote>)> {
    static STARTED: Once = Once::new();
    let runtime = Builder::new_current_thread()
        .enable_all()
        // Finishing a few sockets' work before taking on more keeps few stacks in use, and those in the cache.
        .max_io_events_per_tick(128)
        .event_interval(256)
        .max_blocking_threads(LIBRARY_THREADS + if is_background { config::BLOCKING_THREADS } else { 0 })
        .thread_name("co-blocking")
        .thread_keep_alive(Duration::from_secs(1))
        .build()
        .map_err(|error| Error::new(ErrorKind::Limit, format_args!("cannot create an event loop: {error}")))?;
    STARTED.call_once(start_may);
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
        let _ = sys::Stack::new(64 * 1024, || {}).map(|stack| stack.resume());
        may::config().set_pool_capacity(capacity);
    };
    // If this fails, the first real coroutine starts it.
    let _ = thread::Builder::new().name(MAY_THREADS.into()).spawn(start).map(thread::JoinHandle::join);
}

pub(crate) fn serve<T>(runtime: &Runtime, remote: Arc<Remote>, main: impl AsyncFnOnce(&Worker) -> T) -> T {
    remote.thread.get_or_init(rustix::thread::gettid);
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
        let (runtime, remote) = new(true).expect("the background worker needs an event loop");
        let served = remote.clone();
        let main = move || {
            unpin_thread();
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
    let _paused = hook_flags::pause();
    &BACKGROUND
}

/// Gives this thread the main thread's CPUs. One that a `may` worker starts inherits that worker's single core.
fn unpin_thread() {
    let _ = sched_getaffinity(Some(getpid())).and_then(|cpus| sched_setaffinity(None, &cpus));
}

/// Names the event loop that serves the caller: its worker's, or else the background worker's. Never reused.
pub fn loop_id() -> u64 {
    Worker::current().map_or_else(|| background().id, |worker| worker.remote.id)
}

/// Whether the caller is a plain thread, which holds up nobody else if it blocks.
pub fn is_plain_thread() -> bool {
    Worker::current().is_none() && !may::coroutine::is_coroutine()
}
