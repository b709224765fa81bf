//! What the other crates of `may_swoole` need of the runtime. Not a public interface.

use crate::{
    Id, Result,
    diagnose::monitor,
    sched::{
        deadlines::Due,
        event_loop,
        fiber::Fiber,
        origin::Site,
        registry::{self, WORKERS},
        suspend::{Limit, Timeout, with_limit},
        wait::wait_within,
        worker::Worker,
    },
};
use std::{
    fmt::Display,
    panic::Location,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

pub use crate::{
    error::panic_message,
    log::{Throttle, warn},
    net::async_stream::AsyncStream,
    sched::{
        deadlines::later,
        end::joined_by,
        event_loop::{is_plain_thread, loop_id},
        origin::Label,
        suspend::check_interrupt,
    },
};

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

/// Spawns a task on the loop that [`loop_id`] names. It does not keep `run` alive, and is dropped when `run` ends.
pub fn spawn_task(task: impl Future<Output = ()> + Send + 'static) {
    match Worker::current() {
        Some(worker) => worker.remote.runtime.spawn(task),
        None => event_loop::background().runtime.spawn(task),
    };
}

/// Queues `f` as a coroutine of the background worker, with the caller's hooks. Callable anywhere; never runs inline,
/// and is never refused.
#[track_caller]
pub fn background(f: impl FnOnce() + Send + 'static) {
    let background = event_loop::background();
    monitor::start();
    let hooks = crate::hook_flags();
    let (job, site) = (Box::new(move || crate::with_hooks(hooks, f)), Location::caller());
    background.call(move |worker| launch_when_possible(worker, job, site));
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

/// Has reports name the calling coroutine by `label`, in place of the line that started it.
#[inline]
pub fn name_coroutine(label: Label) {
    if let Some(fiber) = Fiber::current() {
        fiber.record.label.store(Some(label));
    }
}

/// Whether one coroutine has kept the worker with this [`loop_id`] for the last 100 to 200 ms, and still does.
pub fn is_stuck(loop_id: u64) -> bool {
    WORKERS.read().iter().any(|worker| worker.id == loop_id && worker.stuck_at.load(Relaxed) == worker.switches.get())
}

/// Turns off the warning about a blocked worker for the caller's, which is meant to block.
pub fn allow_blocking() {
    if let Some(worker) = Worker::current() {
        worker.remote.may_block.store(true, Relaxed);
    }
}

/// How a report names a live coroutine, as the subject of a sentence: `coroutine 7, started at src/main.rs:4:5,`.
pub fn name_of(id: Id) -> Option<impl Display> {
    registry::find(id)?.name()
}

/// A number that changes whenever a cancel or a timeout ends a hooked call of this coroutine on a socket.
#[inline]
pub fn abandoned_calls() -> u32 {
    Fiber::current().map_or(0, |fiber| fiber.abandoned_calls.get())
}
