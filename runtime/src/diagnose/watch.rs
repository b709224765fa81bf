//! The monitor's view of one worker.

use crate::{config, log, sched::registry::Remote};
use std::{sync::Arc, time::Duration};

/// How long a worker has gone without a switch.
pub(crate) struct Watch {
    pub(crate) remote: Arc<Remote>,
    pub(crate) switches: u64,
    pub(crate) still_for: Duration,
    warned: bool,
}

impl Watch {
    pub(crate) fn new(remote: Arc<Remote>, switches: u64) -> Self {
        Self { remote, switches, still_for: Duration::ZERO, warned: false }
    }

    pub(crate) fn extend(&mut self, passed: Duration) {
        self.still_for += passed;
        if !self.warned
            && config::blocked_warning().is_some_and(|limit| self.still_for >= limit)
            && let Some(record) = self.remote.running()
            && let (Some(id), site) = (record.id(), record.site.load())
            && self.remote.switches.get() == self.switches
        {
            self.warned = true;
            log::warn(format_args!(
                "coroutine {id}, started at {site}, has blocked its worker for {} ms; \
                 use co::sleep to sleep, and co::blocking for blocking or CPU-heavy calls",
                self.still_for.as_millis()
            ));
        }
    }
}
