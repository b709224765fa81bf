//! The monitor's view of one worker.

use super::threads::{self, Activity};
use crate::{config, log, sched::registry::Remote};
use std::{
    fs,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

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
        let Some(name) = self.remote.running().and_then(|record| record.name()) else { return };
        self.remote.stuck_at.store(self.switches, Relaxed);
        if self.warned
            || self.remote.may_block.load(Relaxed)
            || config::blocked_warning().is_none_or(|limit| self.still_for < limit)
        {
            return;
        }
        let cause = describe(self.remote.thread.get().and_then(|thread| threads::activity(*thread)));
        if self.remote.switches.get() == self.switches {
            self.warned = true;
            log::warn(format_args!("{name} has blocked its worker for {} ms: {cause}", self.still_for.as_millis()));
        }
    }
}

/// What blocks, and what to do about it.
fn describe(activity: Option<Activity>) -> String {
    match activity {
        Some(Activity::Running) => "it computes or loops without a wait; move heavy work into co::blocking".into(),
        Some(Activity::Sleeping) => "it sleeps; use co::sleep, or turn on co::Hooks::SLEEP".into(),
        Some(Activity::Parked { is_std_lock: true }) => {
            "it waits for a std::sync lock where it cannot be suspended: in a Drop during a panic, in async code, in rayon, \
             or in a build without hooks; use co::defer for the clean-up, or co::blocking for the call"
                .into()
        }
        Some(Activity::Parked { .. } | Activity::ParkedLoosely) => {
            "it waits for a parking_lot lock, a std channel or another thread; \
             use co::Lock or co::Channel, or move the wait into co::blocking"
                .into()
        }
        Some(Activity::Io(fd)) => match fs::read_link(format!("/proc/self/fd/{fd}")).unwrap_or_default().display() {
            target if target.to_string().starts_with("socket:") => "it waits for a socket; turn on co::Hooks, or move the call into co::blocking".into(),
            target => format!("it waits for the file {target}; move the call into co::blocking"),
        },
        Some(Activity::Polling { .. }) => "it waits for sockets or pipes; move the call into co::blocking, or for sockets turn on co::Hooks".into(),
        Some(Activity::WaitingForProcess) => "it waits for another program; move the call into co::blocking".into(),
        Some(Activity::Other) | None => "move blocking calls and heavy work into co::blocking".into(),
    }
}
