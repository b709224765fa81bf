//! Telling a deadlock from a long wait.
//!
//! A worker is *stuck* when each of its coroutines waits, with no time limit, for other code to act, and it has no
//! timer or task that could. Another thread may still hold the other end of a channel, so it is a deadlock only when
//! every other thread of the process is asleep for good as well.

use super::{
    threads::{self, Sleepers},
    watch::Watch,
};
use crate::{
    Error, ErrorKind, log,
    sched::{end::joined_by, fiber::Interrupt, foreign::HIDDEN_WAITS, registry::Remote, suspend::Wait, worker::Worker},
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{
    fmt::Write,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

/// How long a worker is stuck before a warning says so, when other threads leave the matter in doubt.
const WARN_AFTER: Duration = Duration::from_secs(10);
/// The most coroutines that a report names.
const REPORTED: usize = 100;

static MAIN_THREAD_TAKES_PART: AtomicBool = AtomicBool::new(false);

/// Called where a channel or the like is made. A main thread that makes none is taken for a test harness.
pub(crate) fn note_creator() {
    if !MAIN_THREAD_TAKES_PART.load(Relaxed) && Worker::current().is_none() && is_main_thread() {
        MAIN_THREAD_TAKES_PART.store(true, Relaxed);
    }
}

#[inline(never)]
fn is_main_thread() -> bool {
    thread::current().name() == Some("main")
}

#[derive(Default)]
pub(crate) struct Detector {
    sleepers: Option<Sleepers>,
    warned: FxHashSet<u64>,
}

impl Detector {
    pub(crate) fn check(&mut self, watches: &FxHashMap<u64, Watch>) {
        let at_rest = |watch: &Watch| !watch.still_for.is_zero() && cannot_act(&watch.remote);
        let stuck: Vec<_> = watches
            .values()
            .filter(|watch| !watch.remote.is_background && watch.remote.live.get() > 0 && at_rest(watch))
            .collect();
        let all_at_rest = !stuck.is_empty() && watches.values().all(at_rest) && HIDDEN_WAITS.load(Relaxed) == 0;

        let workers = watches.values().filter_map(|watch| watch.remote.thread.get().copied()).collect();
        let sleepers = all_at_rest.then(|| threads::sleepers(&workers, MAIN_THREAD_TAKES_PART.load(Relaxed))).flatten();
        // One look is not a snapshot. Two that are equal show that no thread ran in between.
        let is_deadlock = sleepers.is_some() && sleepers == self.sleepers;
        self.sleepers = sleepers;

        self.warned.retain(|id| watches.contains_key(id));
        for watch in stuck {
            let switches = watch.switches;
            if is_deadlock {
                watch.remote.call(move |worker| unwind_all(worker, switches));
            } else if watch.still_for >= WARN_AFTER && self.warned.insert(watch.remote.id) {
                watch.remote.call(|worker| {
                    let waits = describe_waits(worker);
                    log::warn(format_args!("possible deadlock: only another thread can wake these coroutines:{waits}"));
                });
            }
        }
    }
}

fn cannot_act(remote: &Remote) -> bool {
    const DRIVER: usize = 1;
    remote.dependent.get() == remote.live.get()
        && remote.runtime.metrics().num_alive_tasks() <= DRIVER
        && remote.timers.lock().is_empty()
}

fn unwind_all(worker: &Worker, switches: u64) {
    if worker.remote.switches.get() != switches || !worker.ready.borrow().is_empty() {
        return;
    }
    worker.deadlock.get_or_init(|| {
        let waits = describe_waits(worker);
        Error::new(ErrorKind::Deadlock, format_args!("deadlock: all coroutines wait on each other:{waits}"))
    });
    let live: Vec<_> = worker.fibers.borrow().iter().filter_map(|(slot, fiber)| Some((slot, fiber.id()?))).collect();
    for (slot, id) in live {
        worker.interrupt(slot, id, Interrupt::Unwind);
    }
}

fn describe_waits(worker: &Worker) -> String {
    let fibers = worker.fibers.borrow();
    let mut waits: Vec<_> = fibers
        .iter()
        .filter_map(|(_, fiber)| match fiber.waiting.get()? {
            Wait::Peer(call) => Some((fiber.id()?, fiber.record.site.load(), call)),
            Wait::Future | Wait::Time => None,
        })
        .collect();
    waits.sort_unstable();
    let mut text = String::new();
    for (id, site, call) in waits.iter().take(REPORTED) {
        let _ = write!(text, "\n  coroutine {id}, started at {site}, waits in {call}");
        for (position, joined) in joined_by(*id).iter().take(REPORTED).enumerate() {
            let _ = write!(text, "{} {joined}", if position == 0 { " for coroutine" } else { "," });
        }
    }
    if waits.len() > REPORTED {
        let _ = write!(text, "\n  and {} more", waits.len() - REPORTED);
    }
    text
}
