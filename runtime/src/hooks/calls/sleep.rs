//! Sleeping.

use super::{
    caller::{self, Caller},
    real,
};
use crate::{Hooks, sched::deadlines};
use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, TIMER_ABSTIME, c_int, c_uint, clockid_t, timespec, useconds_t};
use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;

/// The time that `time` stands for, unless it is null or out of range.
pub(super) unsafe fn duration(time: *const timespec) -> Option<Duration> {
    // SAFETY: the caller of libc vouches for the pointer.
    let time = unsafe { time.as_ref() }?;
    let nanos = u32::try_from(time.tv_nsec).ok().filter(|nanos| *nanos < 1_000_000_000)?;
    Some(Duration::new(time.tv_sec.try_into().ok()?, nanos))
}

pub(super) fn now(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}

/// Sleeps for `duration` if the caller has hooked that. Returns whether it did.
///
/// A sleep cannot fail. So a cancel or a `timeout` block ends the one that is under way, and then meets the next wait
/// that can fail. Later sleeps take their full time, or a loop around one would never give up the worker.
pub(super) fn has_slept(duration: impl FnOnce() -> Option<Duration>) -> bool {
    if caller::has_any(Hooks::SLEEP)
        && let Some(duration) = duration()
        && let Some(caller) = Caller::get()
    {
        if caller.fiber.interrupt.get().is_some() || caller.fiber.limit.get().hit {
            // `std` makes several calls of a sleep that is as good as endless.
            let _ = caller.shielded(|| crate::sleep(deadlines::after(duration).map_or(Duration::ZERO, |_| duration)));
        } else if let Err(error) = crate::sleep(duration) {
            caller.postpone(caller::errno(&error));
        }
        return true;
    }
    false
}

// SAFETY, for each function below: the caller keeps libc's contract, and the arguments are passed on unchanged.

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_nanosleep(
    clock: clockid_t,
    flags: c_int,
    time: *const timespec,
    left: *mut timespec,
) -> c_int {
    let wanted = || match (clock, flags) {
        (CLOCK_MONOTONIC | CLOCK_REALTIME, 0) => unsafe { duration(time) },
        (CLOCK_MONOTONIC, TIMER_ABSTIME) => Some(unsafe { duration(time) }?.saturating_sub(now(ClockId::Monotonic))),
        (CLOCK_REALTIME, TIMER_ABSTIME) => Some(unsafe { duration(time) }?.saturating_sub(now(ClockId::Realtime))),
        _ => None,
    };
    if has_slept(wanted) { 0 } else { unsafe { real::clock_nanosleep(clock, flags, time, left) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int {
    if has_slept(|| unsafe { duration(time) }) { 0 } else { unsafe { real::nanosleep(time, left) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn usleep(micros: useconds_t) -> c_int {
    if has_slept(|| Some(Duration::from_micros(micros.into()))) { 0 } else { unsafe { real::usleep(micros) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sleep(seconds: c_uint) -> c_uint {
    if has_slept(|| Some(Duration::from_secs(seconds.into()))) { 0 } else { unsafe { real::sleep(seconds) } }
}
