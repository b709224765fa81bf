//! What Linux's `/proc` says about the threads of this process.

use crate::sched::event_loop::MAY_THREADS;
use libc::{FUTEX_CLOCK_REALTIME, FUTEX_PRIVATE_FLAG, FUTEX_WAIT, FUTEX_WAIT_BITSET};
use rustc_hash::FxHashSet;
use rustix::{process::Pid, thread::gettid};
use std::{collections::BTreeMap, fs};

/// Thread ids, each with how often it has gone to sleep.
pub(crate) type Sleepers = BTreeMap<i32, u64>;

/// What a thread is doing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Activity {
    /// It has a core, or waits for one.
    Running,
    /// In a wait that only another thread can end, as for a lock, a join or a std channel.
    Parked {
        is_std_lock: bool,
    },
    /// In such a wait with a timeout, or one that a signal handler or another process may end.
    ParkedLoosely,
    Sleeping,
    /// In a call on this descriptor.
    Io(i32),
    Polling {
        epoll: Option<i32>,
    },
    WaitingForProcess,
    Other,
}

/// All threads but the caller.
pub(crate) fn others() -> Option<Vec<Pid>> {
    let id = |entry: std::io::Result<fs::DirEntry>| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?);
    fs::read_dir("/proc/self/task").ok()?.map(id).filter(|thread| *thread != Some(gettid())).collect()
}

fn read(thread: Pid, file: &str) -> Option<String> {
    fs::read_to_string(format!("/proc/self/task/{thread}/{file}")).ok()
}

/// Whether the thread has a core or waits for one. Unlike [`activity`], this needs no right to trace the process.
pub(crate) fn is_running(thread: Pid) -> bool {
    read(thread, "stat").is_some_and(|stat| stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('R')))
}

/// All threads but the caller and `workers`, if each of them sleeps until another thread wakes it.
pub(crate) fn sleepers(workers: &FxHashSet<Pid>) -> Option<Sleepers> {
    let mut sleepers = Sleepers::new();
    for thread in others()?.into_iter().filter(|thread| !workers.contains(thread)) {
        let status = read(thread, "status")?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        match activity(thread)? {
            Activity::Parked { .. } => {}
            // `may`'s workers poll every 10 ms, even with nothing to do.
            Activity::Polling { epoll: Some(epoll) } if field("Name:")? == MAY_THREADS && !has_sockets(epoll)? => {
                continue;
            }
            _ => return None,
        }
        sleepers.insert(thread.as_raw_pid(), field("voluntary_ctxt_switches:")?.parse().ok()?);
    }
    Some(sleepers)
}

/// Whether an epoll of `may` watches more than the descriptor that wakes it.
fn has_sockets(epoll: i32) -> Option<bool> {
    Some(fs::read_to_string(format!("/proc/self/fdinfo/{epoll}")).ok()?.matches("tfd:").count() > 1)
}

pub(crate) fn activity(thread: Pid) -> Option<Activity> {
    let syscall = read(thread, "syscall")?;
    let mut words = syscall.split_whitespace();
    let Ok(number) = words.next()?.parse() else { return Some(Activity::Running) };
    let arguments = Vec::from_iter(words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()));
    let &[first, operation, value, timeout, ..] = arguments.as_slice() else { return Some(Activity::Other) };
    Some(match number {
        libc::SYS_futex if timeout == 0 && is_between_threads(operation as i32, value) => Activity::Parked {
            is_std_lock: operation as i32 == FUTEX_WAIT_BITSET | FUTEX_PRIVATE_FLAG && value as u32 != u32::MAX,
        },
        libc::SYS_futex => Activity::ParkedLoosely,
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Activity::Sleeping,
        libc::SYS_read
        | libc::SYS_readv
        | libc::SYS_pread64
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_pwrite64
        | libc::SYS_sendto
        | libc::SYS_sendmsg
        | libc::SYS_connect
        | libc::SYS_accept4
        | libc::SYS_fsync
        | libc::SYS_fdatasync
        | libc::SYS_flock => Activity::Io(first as i32),
        libc::SYS_epoll_pwait => Activity::Polling { epoll: Some(first as i32) },
        libc::SYS_ppoll | libc::SYS_pselect6 => Activity::Polling { epoll: None },
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => Activity::Polling { epoll: Some(first as i32) },
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll | libc::SYS_select => Activity::Polling { epoll: None },
        libc::SYS_wait4 | libc::SYS_waitid => Activity::WaitingForProcess,
        _ => Activity::Other,
    })
}

/// Whether a futex wait is that of `std`, of `parking_lot`, or of a join, whose value is the other thread's id.
fn is_between_threads(operation: i32, value: u64) -> bool {
    [FUTEX_WAIT_BITSET | FUTEX_PRIVATE_FLAG, FUTEX_WAIT | FUTEX_PRIVATE_FLAG].contains(&operation)
        || ([FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, FUTEX_WAIT].contains(&operation) && value > 2)
}
