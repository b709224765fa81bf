//! Making and running the event loop of a worker.

use super::{
    driver,
    registry::{Remote, WORKERS},
    worker::Worker,
};
use crate::{Error, ErrorKind, Result, config, hook_flags, sys};
use parking_lot::Mutex;
use rustix::{
    process::getpid,
    thread::{sched_getaffinity, sched_setaffinity},
};
use std::{
    sync::{Arc, Once, OnceLock},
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

/// The worker that serves callers who have none. It starts with the first `run` or at its first use, and never ends.
pub(crate) fn try_background() -> Result<&'static Remote> {
    static BACKGROUND: OnceLock<Arc<Remote>> = OnceLock::new();
    static STARTING: Mutex<()> = Mutex::new(());
    if let Some(remote) = BACKGROUND.get() {
        return Ok(remote);
    }
    let (_paused, _alone) = (hook_flags::pause(), STARTING.lock());
    let remote = BACKGROUND.get().cloned().map_or_else(start_background, Ok)?;
    Ok(BACKGROUND.get_or_init(|| remote))
}

/// For callers that cannot fail. It panics only if the process cannot start a thread or open a descriptor at first use.
pub(crate) fn background() -> &'static Remote {
    try_background().expect("the background worker starts")
}

fn start_background() -> Result<Arc<Remote>> {
    let (runtime, remote) = new(true)?;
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
    if let Err(error) = thread::Builder::new().name("co-background".into()).spawn(main) {
        WORKERS.write().retain(|other| other.id != remote.id);
        return Err(Error::new(ErrorKind::Limit, format_args!("cannot start a thread: {error}")));
    }
    Ok(remote)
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
