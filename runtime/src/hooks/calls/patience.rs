//! How long a coroutine waits for a lock on its thread before it is suspended.
//!
//! Code does not expect a switch in a brief contention between threads: it may have borrowed a thread-local, or hold a
//! `parking_lot` lock. So the wait stays on the thread until whoever holds the lock has had time to release it, even a
//! thread that the kernel has taken off its core.

use super::sleep::duration;
use crate::diagnose::threads;
use rustix::process::Pid;
use std::time::Duration;

/// The first wait, and then the time on a core that each possible holder gets.
pub(super) const MOMENT: Duration = Duration::from_millis(1);

/// The threads that may be about to release the lock, each with the CPU time at which it no longer counts.
#[derive(Default)]
pub(super) struct Patience(Option<Vec<(Pid, Duration)>>);

impl Patience {
    /// Whether to wait on the thread for another moment.
    pub(super) fn lasts(&mut self) -> bool {
        if let Some(holders) = &mut self.0 {
            holders.retain(|&(thread, end)| {
                cpu_time(thread).is_some_and(|time| time < end) && threads::is_running(thread)
            });
        }
        let running = || threads::others().into_iter().flatten().filter(|thread| threads::is_running(*thread));
        !self
            .0
            .get_or_insert_with(|| running().filter_map(|thread| Some((thread, cpu_time(thread)? + MOMENT))).collect())
            .is_empty()
    }
}

fn cpu_time(thread: Pid) -> Option<Duration> {
    // Linux derives the id of a thread's CPU clock from the thread's.
    let clock = (!thread.as_raw_pid() << 3) | 6;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for both calls.
    unsafe { (libc::clock_gettime(clock, &mut time) == 0).then(|| duration(&time))? }
}
