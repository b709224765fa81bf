//! A thread that watches the workers for the two classic mistakes: blocking one, and deadlock.

use crate::{
    config, host,
    registry::{Remote, WORKERS},
};
use rustc_hash::FxHashMap;
use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

const PERIOD: Duration = Duration::from_millis(100);

/// How long a worker has gone without a switch.
pub(crate) struct Watch {
    pub(crate) remote: Arc<Remote>,
    pub(crate) switches: u64,
    pub(crate) still_for: Duration,
    warned: bool,
}

pub(crate) fn start() {
    if let Err(error) = thread::Builder::new().name("co-monitor".into()).spawn(watch) {
        host::warn(format_args!("blocked workers and deadlocks will go unreported: {error}"));
    }
}

fn watch() {
    let mut watches = FxHashMap::<u64, Watch>::default();
    let mut detector = crate::deadlock::Detector::default();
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
                None => {
                    _ = watches.insert(remote.id, Watch { remote, switches, still_for: Duration::ZERO, warned: false })
                }
            }
        }
        detector.check(&watches);
    }
}

impl Watch {
    fn extend(&mut self, passed: Duration) {
        self.still_for += passed;
        if !self.warned
            && config::blocked_warning().is_some_and(|limit| self.still_for >= limit)
            && let Some(record) = self.remote.running()
            && let (Some(id), site) = (record.id(), record.site.load())
            && self.remote.switches.get() == self.switches
        {
            self.warned = true;
            host::warn(format_args!(
                "coroutine {id}, started at {site}, has blocked its worker for {} ms; \
                 use co::sleep to sleep, and co::blocking for blocking or CPU-heavy calls",
                self.still_for.as_millis()
            ));
        }
    }
}
