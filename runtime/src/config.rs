//! Process-wide settings.

use crate::{Error, Result};
use crossbeam_utils::atomic::AtomicCell;
use rustix::{
    param::page_size,
    process::{Resource, getrlimit},
};
use std::{
    fs,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

const KIB: usize = 1024;
/// The threads that serve [`blocking`](crate::blocking) for the whole process.
pub(crate) const BLOCKING_THREADS: usize = 512;
/// Memory maps left for threads, which take four each, and for libraries and large allocations.
const RESERVED_MAPS: usize = 4 * BLOCKING_THREADS + 3400;

static STACK_SIZE: AtomicUsize = AtomicUsize::new(2048 * KIB);
static MAX_COROUTINE: AtomicUsize = AtomicUsize::new(usize::MAX);
static BLOCKED_WARNING: AtomicCell<Option<Duration>> = AtomicCell::new(Some(Duration::from_millis(500)));

/// Sets the stack size, in bytes, of coroutines that start from now on. The default is 2 MiB, as for a thread.
///
/// Only the pages that a coroutine touches take memory. A stack overflow ends the process.
///
/// # Errors
/// `Misuse` for a size under 64 KiB, over 1 GiB, or over the hard limit of `ulimit -s`.
pub fn set_stack_size(bytes: usize) -> Result<()> {
    if !(64 * KIB..=KIB * KIB * KIB).contains(&bytes) {
        return Err(Error::misuse(format_args!("a stack of {bytes} bytes is outside the range of 64 KiB to 1 GiB")));
    }
    let bytes = bytes.next_multiple_of(4 * KIB);
    check_stack_limit(bytes).map_err(Error::misuse)?;
    STACK_SIZE.store(bytes, Relaxed);
    Ok(())
}

/// `may` panics on a stack that, with its guard page, is over the hard limit for threads.
pub(crate) fn check_stack_limit(bytes: usize) -> Result<(), String> {
    match getrlimit(Resource::Stack).maximum {
        Some(limit) if (bytes + 2 * page_size()) as u64 > limit => Err(format!(
            "a stack of {bytes} bytes and its guard page do not fit the hard stack limit of {limit} bytes; \
             raise `ulimit -Hs`, or pass less to co::set_stack_size"
        )),
        _ => Ok(()),
    }
}

/// Sets how many coroutines each worker may have alive; past that, [`go`](crate::go) fails with `Limit`.
///
/// Whatever is set here, all workers together stay within what the kernel's `vm.max_map_count` allows.
pub fn set_max_coroutine(max: usize) {
    MAX_COROUTINE.store(max, Relaxed);
}

/// How many coroutines a worker may have alive. By default, what the kernel's map count allows.
pub fn max_coroutine() -> usize {
    MAX_COROUTINE.load(Relaxed).min(max_stacks())
}

/// Sets how long a coroutine may keep its worker before a warning names it. The default is 500 ms; `None` is never.
pub fn set_blocked_warning(after: Option<Duration>) {
    BLOCKED_WARNING.store(after);
}

pub(crate) fn blocked_warning() -> Option<Duration> {
    BLOCKED_WARNING.load()
}

pub(crate) fn stack_size() -> usize {
    STACK_SIZE.load(Relaxed)
}

/// How many stacks the process can map. Each takes two maps: itself and its guard page.
pub(crate) fn max_stacks() -> usize {
    static MAX: LazyLock<usize> = LazyLock::new(|| {
        let maps = fs::read_to_string("/proc/sys/vm/max_map_count").ok().and_then(|text| text.trim().parse().ok());
        maps.map_or(100_000, |maps: usize| (maps - RESERVED_MAPS.min(maps / 2)) / 2)
    });
    *MAX
}
