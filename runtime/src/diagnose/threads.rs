//! What Linux's `/proc` says about the threads of this process.

use crate::sched::event_loop::MAY_THREADS;
use rustc_hash::FxHashSet;
use rustix::{
    process::{Pid, getpid},
    thread::gettid,
};
use std::{collections::BTreeMap, fs};

/// Thread ids, each with how often it has gone to sleep.
pub(crate) type Sleepers = BTreeMap<i32, u64>;

enum Activity {
    /// In a futex wait, as for a lock, a join or a std channel.
    Parked {
        timed: bool,
    },
    Polling,
    Other,
}

/// All threads but the caller and `workers`, if each of them sleeps until another thread wakes it.
///
/// The test harness waits on the main thread with a timeout, which is excused unless `main_takes_part`.
pub(crate) fn sleepers(workers: &FxHashSet<Pid>, main_takes_part: bool) -> Option<Sleepers> {
    let mut sleepers = Sleepers::new();
    for entry in fs::read_dir("/proc/self/task").ok()? {
        let thread = Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?)?;
        if thread == gettid() || workers.contains(&thread) {
            continue;
        }
        let read = |file| fs::read_to_string(format!("/proc/self/task/{thread}/{file}")).ok();
        let status = read("status")?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        match activity(&read("syscall")?) {
            Activity::Parked { timed: false } => {}
            Activity::Parked { timed: true } if thread == getpid() && !main_takes_part => {}
            // `may`'s workers poll every 10 ms, even with nothing to do.
            Activity::Polling if field("Name:")? == MAY_THREADS => continue,
            _ => return None,
        }
        sleepers.insert(thread.as_raw_pid(), field("voluntary_ctxt_switches:")?.parse().ok()?);
    }
    Some(sleepers)
}

/// Reads a system call's number and arguments. A futex's fourth argument is its timeout.
fn activity(syscall: &str) -> Activity {
    let mut words = syscall.split_whitespace();
    match words.next().and_then(|number| number.parse().ok()) {
        Some(libc::SYS_futex) => Activity::Parked { timed: words.nth(3) != Some("0x0") },
        Some(libc::SYS_epoll_pwait) => Activity::Polling,
        #[cfg(target_arch = "x86_64")]
        Some(libc::SYS_epoll_wait) => Activity::Polling,
        _ => Activity::Other,
    }
}
