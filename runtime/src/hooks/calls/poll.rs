//! Waiting for several descriptors, of which one at least is a hooked socket.

use super::{
    caller::{self, Caller, Woken},
    real::{self, checked, returned},
    sleep::has_slept,
    socket::{self, SOCKETS},
};
use libc::{c_int, nfds_t, pollfd};
use rustix::event::epoll::EventFlags;
use std::{
    os::fd::BorrowedFd,
    slice,
    time::{Duration, Instant},
};

#[unsafe(no_mangle)]
unsafe extern "C" fn poll(fds: *mut pollfd, count: nfds_t, millis: c_int) -> c_int {
    // SAFETY: the list is the caller's.
    let call = |millis| unsafe { real::poll(fds, count, millis) };
    if count == 0 && millis > 0 && has_slept(|| Some(Duration::from_millis(millis.cast_unsigned().into()))) {
        return 0;
    } else if millis == 0 || count == 0 || !caller::has_any(SOCKETS) {
        return call(millis);
    }
    let ready = call(0);
    if ready != 0 {
        return ready;
    }
    // SAFETY: the kernel has just accepted the list and each descriptor in it.
    let list = unsafe { slice::from_raw_parts(fds, count as usize) };
    let candidates = Vec::from_iter(list.iter().filter_map(|entry| socket::candidate(entry.fd)));
    let is_hooked = |caller: &Caller| candidates.iter().any(|fd| socket::hooked_type(*fd, caller.hooks()).is_some());
    let Some(caller) = Caller::get().filter(is_hooked) else { return call(millis) };

    // `poll` and epoll give each event the same bit.
    let interest = |entry: &pollfd| EventFlags::from_bits_truncate(entry.events.cast_unsigned().into());
    // SAFETY: as above.
    let watched = list
        .iter()
        .filter(|entry| entry.fd >= 0)
        .map(|entry| (unsafe { BorrowedFd::borrow_raw(entry.fd) }, interest(entry)));
    let watched = Vec::from_iter(watched);
    let deadline = u64::try_from(millis).ok().map(|millis| Instant::now() + Duration::from_millis(millis));
    let wait = || loop {
        let woken = caller.wait(&watched, deadline)?;
        let ready = checked(call(0))?;
        if ready > 0 || woken == Woken::Late {
            return Ok(ready);
        }
    };
    returned(wait())
}
