//! What Linux's `/proc` says about the threads of this process. Elsewhere, nothing is known.

use crate::run::MAY_THREADS;
use rustc_hash::FxHashSet;
use std::{collections::BTreeMap, fs, process};

/// Thread ids, each with how often it has gone to sleep.
pub(crate) type Sleepers = BTreeMap<u32, u64>;

/// The kernel's id of the calling thread.
pub(crate) fn current() -> Option<u32> {
    fs::read_link("/proc/thread-self").ok()?.file_name()?.to_str()?.parse().ok()
}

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
pub(crate) fn sleepers(workers: &FxHashSet<u32>, main_takes_part: bool) -> Option<Sleepers> {
    let caller = current()?;
    let mut sleepers = Sleepers::new();
    for entry in fs::read_dir("/proc/self/task").ok()? {
        let thread: u32 = entry.ok()?.file_name().to_str()?.parse().ok()?;
        if thread == caller || workers.contains(&thread) {
            continue;
        }
        let read = |file| fs::read_to_string(format!("/proc/self/task/{thread}/{file}")).ok();
        let status = read("status")?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        match activity(&read("syscall")?) {
            Activity::Parked { timed: false } => {}
            Activity::Parked { timed: true } if thread == process::id() && !main_takes_part => {}
            // `may`'s workers poll every 10 ms, even with nothing to do.
            Activity::Polling if field("Name:")? == MAY_THREADS => continue,
            _ => return None,
        }
        sleepers.insert(thread, field("voluntary_ctxt_switches:")?.parse().ok()?);
    }
    Some(sleepers)
}

/// Reads a system call's number and arguments. A futex's fourth argument is its timeout.
#[cfg(target_os = "linux")]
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

#[cfg(not(target_os = "linux"))]
fn activity(_syscall: &str) -> Activity {
    Activity::Other
}
