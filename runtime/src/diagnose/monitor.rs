//! A thread that watches the workers for the two classic mistakes: blocking one, and deadlock.

use super::{deadlock::Detector, overflow, watch::Watch};
use crate::{hook_flags, log, sched::registry::WORKERS, sys};
use rustc_hash::FxHashMap;
use std::{
    sync::Once,
    thread,
    time::{Duration, Instant},
};

const PERIOD: Duration = Duration::from_millis(100);

/// Starts the monitor, unless it is running. An event loop must exist, so that `may` has installed its fault handler.
pub(crate) fn start() {
    static STARTED: Once = Once::new();
    let _paused = hook_flags::pause();
    STARTED.call_once(|| {
        sys::on_memory_fault(overflow::report);
        if let Err(error) = thread::Builder::new().name("co-monitor".into()).spawn(watch) {
            log::warn(format_args!("blocked workers and deadlocks will go unreported: {error}"));
        }
    });
}

fn watch() {
    let mut watches = FxHashMap::<u64, Watch>::default();
    let mut detector = Detector::default();
    loop {
        let slept = Instant::now();
        thread::sleep(PERIOD);
        // Time for which the whole process was stopped is no coroutine's fault.
        let passed = slept.elapsed().min(2 * PERIOD);
        let workers = WORKERS.read().clone();
        watches.retain(|id, _| workers.iter().any(|remote| remote.id == *id));
        for remote in workers {
            let switches = remote.switches.get();
            match watches.get_mut(&remote.id).filter(|watch| watch.switches == switches) {
                Some(watch) => watch.extend(passed),
                None => _ = watches.insert(remote.id, Watch::new(remote, switches)),
            }
        }
        detector.check(&watches);
    }
}
