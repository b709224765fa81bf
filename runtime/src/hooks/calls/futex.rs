//! The locks of `std`, which wait and wake through `syscall`.
//!
//! They take any return of a wait for a possibly spurious wake, and keep no record for each thread, so a waiting coroutine
//! can be suspended. `parking_lot` keeps one, and is left alone: it waits with a plain `FUTEX_WAIT`.

use super::{
    caller::Caller,
    patience::{MOMENT, Patience},
    per_thread::{LAST_WAIT, is_per_thread},
    real::{self, returned},
    sleep::{duration, now},
    waiters,
};
use crate::{
    diagnose::deadlock::{self, STD_LOCK},
    sched::deadlines::Due,
};
use libc::{FUTEX_PRIVATE_FLAG, FUTEX_WAIT_BITSET, FUTEX_WAKE, SYS_futex, c_int, c_long, timespec};
use rustix::{io::Errno, time::ClockId};
use std::{
    ptr,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::{Duration, Instant},
};

const WAIT: c_int = FUTEX_WAIT_BITSET | FUTEX_PRIVATE_FLAG;
const WAKE: c_int = FUTEX_WAKE | FUTEX_PRIVATE_FLAG;
/// How long a wait without a timeout lasts before it is reported.
const REPORT_AFTER: Duration = Duration::from_secs(5);

// Variadic in C. On both architectures, integers travel as they would to this signature.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: c_long,
    b: c_long,
    c: c_long,
    d: c_long,
    e: c_long,
    f: c_long,
) -> c_long {
    // SAFETY: the arguments are the caller's.
    let call = || unsafe { real::syscall(number, [a, b, c, d, e, f]) };
    let (address, value) = (a as usize, c as u32);
    returned(match (number, b as c_int) {
        // A lock cannot tell whom it has woken, so each kind of waiter gets the full number.
        (libc::SYS_futex, WAKE) => call().map(|threads| threads + waiters::wake(address, value as usize) as c_long),
        (libc::SYS_futex, WAIT) => {
            LAST_WAIT.set(address);
            match Caller::get().filter(|_| f as u32 == u32::MAX && !is_per_thread(address, value)) {
                // SAFETY: a waiter keeps its futex alive, and the fourth argument is null or its deadline.
                Some(caller) => unsafe {
                    let futex = AtomicU32::from_ptr(ptr::with_exposed_provenance_mut(address));
                    wait(&caller, futex, value, duration(ptr::with_exposed_provenance(d as usize)))
                },
                None => call(),
            }
        }
        _ => call(),
    })
}

/// Waits while `futex` holds `value`, until the monotonic clock reaches `deadline`.
fn wait(caller: &Caller, futex: &AtomicU32, value: u32, deadline: Option<Duration>) -> Result<c_long, Errno> {
    let (address, worker) = (futex.as_ptr().addr(), &caller.worker);
    let is_known_to_be_slow = caller.fiber.last_lock.get() == address || waiters::has_any(address, worker.remote.id);
    if !is_known_to_be_slow && let Some(result) = wait_on_thread(futex, value, deadline) {
        return result;
    }
    caller.fiber.last_lock.set(address);
    let waiter = waiters::add(address, worker.remote.id);
    if futex.load(SeqCst) != value {
        waiters::remove(&waiter);
        return Ok(0);
    }
    let report = caller.fiber.record.name().filter(|_| deadline.is_none()).map(|name| {
        let report = Due::Call(Box::new(move |_| deadlock::report_lock_wait(name, REPORT_AFTER)));
        worker.add_deadline(Instant::now() + REPORT_AFTER, report)
    });
    let timeout = deadline.map(|deadline| deadline.saturating_sub(now(ClockId::Monotonic)));
    let woken = caller.shielded(|| waiter.woken.wait(STD_LOCK, timeout));
    report.inspect(|report| worker.deadlines.borrow_mut().remove(*report));
    if woken.is_err() && waiters::remove(&waiter) { Err(Errno::TIMEDOUT) } else { Ok(0) }
}

/// The result of an ordinary wait, or `None` if it lasts too long for that.
fn wait_on_thread(futex: &AtomicU32, value: u32, deadline: Option<Duration>) -> Option<Result<c_long, Errno>> {
    let (mut patience, was_released) = (Patience::default(), waiters::watch_wakes(futex.as_ptr().addr()));
    loop {
        let end = (now(ClockId::Monotonic) + MOMENT).min(deadline.unwrap_or(Duration::MAX));
        let time = timespec { tv_sec: end.as_secs() as _, tv_nsec: end.subsec_nanos().into() };
        let (futex, time) = (futex.as_ptr().expose_provenance() as _, (&raw const time).expose_provenance() as _);
        // SAFETY: both pointers are valid.
        let result = unsafe { real::syscall(SYS_futex, [futex, WAIT.into(), value.into(), time, 0, u32::MAX.into()]) };
        if result != Err(Errno::TIMEDOUT) || Some(end) == deadline {
            return Some(result);
        } else if !patience.lasts() {
            return was_released().then_some(Ok(0));
        }
    }
}
