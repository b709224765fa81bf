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
    sched::{
        end::joined_by,
        fiber::Interrupt,
        foreign::HIDDEN_WAITS,
        origin::{Name, Origin},
        registry::Remote,
        suspend::Wait,
        worker::Worker,
    },
    sys,
};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::{fmt::Write, sync::atomic::Ordering::Relaxed, thread, time::Duration};

/// How long a worker is stuck before a warning says so, when other threads leave the matter in doubt.
const WARN_AFTER: Duration = Duration::from_secs(10);
/// How often the coroutines of a deadlock are unwound before those that wait for `std` locks count as lost.
const UNWINDINGS: u8 = 2;
/// The most coroutines that a report names.
const REPORTED: usize = 100;

/// The name, in reports, of a wait for a lock or `Condvar` of `std`. It can neither fail nor unwind.
pub(crate) const STD_LOCK: &str = "a std::sync lock";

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
        let sleepers = all_at_rest.then(|| threads::sleepers(&workers)).flatten();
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
    let report = worker.deadlock.get_or_init(|| {
        let waits = describe_waits(worker);
        Error::new(ErrorKind::Deadlock, format_args!("deadlock: all coroutines wait on each other:{waits}"))
    });
    let live: Vec<_> = worker.fibers.borrow().iter().filter_map(|(slot, fiber)| Some((slot, fiber.id()?))).collect();
    let has_lock_waiter =
        worker.fibers.borrow().iter().any(|(_, fiber)| fiber.waiting.get() == Some(Wait::Peer(STD_LOCK)));
    // Unwinding the holders frees a lock. If rounds of that have not, `run` can never return the report.
    if has_lock_waiter && worker.unwindings.replace(worker.unwindings.get() + 1) == UNWINDINGS {
        log::warn(format_args!("{report}"));
        // Other workers may be about to print their part.
        thread::sleep(Duration::from_millis(100));
        sys::fatal(format_args!("the coroutines above wait for each other's std::sync locks, and no thread can go on"));
    }
    for (slot, id) in live {
        worker.interrupt(slot, id, Interrupt::Unwind);
    }
}

/// Reports a coroutine that has waited for a `std` lock for `waited`. A server is never at rest, so that is all there is
/// to see of a deadlock in it. Each origin is reported once, since a `Condvar` looks the same.
pub(crate) fn report_lock_wait(name: Name, waited: Duration) {
    static ORIGINS: Mutex<Vec<Origin>> = Mutex::new(Vec::new());
    let mut reported = ORIGINS.lock();
    if !reported.contains(&name.origin) {
        reported.push(name.origin);
        drop(reported);
        log::warn(format_args!("possible deadlock: {name} has waited {waited:?} for a std::sync lock or Condvar"));
    }
}

fn describe_waits(worker: &Worker) -> String {
    let fibers = worker.fibers.borrow();
    let mut waits: Vec<_> = fibers
        .iter()
        .filter_map(|(_, fiber)| match fiber.waiting.get()? {
            Wait::Peer(call) => Some((fiber.record.name()?, call)),
            Wait::Future | Wait::Time => None,
        })
        .collect();
    waits.sort_unstable_by_key(|(name, _)| name.id);
    let mut text = String::new();
    for (name, call) in waits.iter().take(REPORTED) {
        let _ = write!(text, "\n  {name} waits in {call}");
        for (position, joined) in joined_by(name.id).iter().take(REPORTED).enumerate() {
            let _ = write!(text, "{} {joined}", if position == 0 { " for coroutine" } else { "," });
        }
    }
    if waits.len() > REPORTED {
        let _ = write!(text, "\n  and {} more", waits.len() - REPORTED);
    }
    text
}
