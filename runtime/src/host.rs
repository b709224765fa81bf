//! What the pool and the HTTP server need of the runtime. Not a public interface.

use crate::{
    Id, Result,
    deadlines::Due,
    registry,
    registry::Site,
    run,
    suspend::{Limit, Timeout, with_limit},
    wait::wait_within,
    worker::Worker,
};
use std::{
    fmt,
    io::{self, Write},
    panic::Location,
    time::{Duration, Instant},
};
use tracing::subscriber::NoSubscriber;

pub use crate::{deadlines::later, error::panic_message, suspend::check_interrupt};

/// Makes the `timeout` blocks around the caller return their closure's value even if their time runs out.
pub fn keep_value_past_timeout() {
    with_limit(|limit| limit.set(Limit { keeps_value: true, ..limit.get() }));
}

/// [`wait_timeout`](crate::wait_timeout) for a caller that has read the clock already.
pub fn wait_until<F: IntoFuture>(future: F, deadline: Instant) -> Result<F::Output> {
    wait_within(future, Timeout::At(deadline))
}

/// Calls `f` free of the `timeout` blocks around the caller, for cleaning up after one has run out.
pub fn without_timeout<T>(f: impl FnOnce() -> T) -> T {
    with_limit(|limit| {
        let outer = limit.take();
        scopeguard::defer!(limit.set(outer));
        f()
    })
}

/// Names the event loop that serves the caller: its worker's, or else the background worker's. Never reused.
pub fn loop_id() -> u64 {
    Worker::current().map_or_else(|| run::background().id, |worker| worker.remote.id)
}

/// Whether the caller is a plain thread, which holds up nobody else if it blocks.
pub fn is_plain_thread() -> bool {
    Worker::current().is_none() && !may::coroutine::is_coroutine()
}

/// Spawns a task on the loop that [`loop_id`] names. It does not keep `run` alive, and is dropped when `run` ends.
pub fn spawn_task(task: impl Future<Output = ()> + Send + 'static) {
    match Worker::current() {
        Some(worker) => worker.remote.runtime.spawn(task),
        None => run::background().runtime.spawn(task),
    };
}

/// Queues `f` as a coroutine of the background worker. Callable anywhere; never runs inline, and is never refused.
#[track_caller]
pub fn background(f: impl FnOnce() + Send + 'static) {
    let (job, site) = (Box::new(f), Location::caller());
    run::background().call(move |worker| launch_when_possible(worker, job, site));
}

fn launch_when_possible(worker: &Worker, job: Box<dyn FnOnce()>, site: Site) {
    match worker.reserve() {
        Ok(fiber) => worker.launch_root(&fiber, job, site),
        Err(_) => {
            let retry = Due::Call(Box::new(move |worker| launch_when_possible(worker, job, site)));
            worker.add_deadline(Instant::now() + Duration::from_millis(10), retry);
        }
    }
}

/// Starts a parentless coroutine, also from an async task on a worker. It runs at once, until it first waits.
///
/// # Errors
/// As for [`go`](crate::go).
#[track_caller]
pub fn go_root(f: impl FnOnce() + 'static) -> Result<()> {
    let worker = Worker::required("a coroutine")?;
    worker.launch_root(&worker.reserve()?, f, Location::caller());
    Ok(())
}

/// The coroutines whose end coroutine `id` now waits for with no time limit. Callable from any thread.
pub fn joined_by(id: Id) -> Vec<Id> {
    let ends = registry::find(id).and_then(|record| Some(record.links_of(id)?.joining.clone()));
    ends.iter().flatten().filter(|end| !end.event.is_set()).map(|end| end.id).collect()
}

/// Emits a `tracing` warning, or prints to stderr when there is no subscriber.
pub fn warn(message: fmt::Arguments<'_>) {
    if tracing::dispatcher::get_default(|dispatch| dispatch.is::<NoSubscriber>()) {
        // One write keeps the line whole, and a closed stderr must not panic.
        let _ = io::stderr().write_all(format!("may_swoole: warning: {message}\n").as_bytes());
    } else {
        tracing::warn!(target: "may_swoole", "{message}");
    }
}

/// Lets one warning through every ten seconds, so that a lasting fault cannot flood the log.
#[derive(Debug, Default)]
pub struct Throttle(parking_lot::Mutex<Option<Instant>>);

impl Throttle {
    const INTERVAL: Duration = Duration::from_secs(10);

    /// A throttle that lets the next warning through.
    pub const fn new() -> Self {
        Self(parking_lot::Mutex::new(None))
    }

    /// Whether a warning may be logged at `now`. If so, it counts as logged.
    pub fn allows(&self, now: Instant) -> bool {
        let mut last = self.0.lock();
        let allowed = last.is_none_or(|last| now >= last + Self::INTERVAL);
        if allowed {
            *last = Some(now);
        }
        allowed
    }

    /// Calls [`warn`] unless it has just done so.
    pub fn warn(&self, message: fmt::Arguments<'_>) {
        if self.allows(Instant::now()) {
            warn(message);
        }
    }
}
