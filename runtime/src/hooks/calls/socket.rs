//! A descriptor for which a hooked call may wait.

use super::caller::{self, Caller, Woken};
use crate::{Hooks, sched::deadlines};
use libc::c_int;
use rustix::{
    event::{PollFd, PollFlags, Timespec, epoll::EventFlags, poll},
    fs::{OFlags, fcntl_getfl},
    io::Errno,
    net::{AddressFamily, SocketType, sockopt},
};
use socket2::SockRef;
use std::{
    os::fd::BorrowedFd,
    time::{Duration, Instant},
};

pub(super) const SOCKETS: Hooks = Hooks::TCP.union(Hooks::UDP).union(Hooks::UNIX);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    In,
    Out,
}

/// A socket in blocking mode, of a kind that the caller has hooked, for the length of one call.
pub(super) struct Socket {
    pub(super) caller: Caller,
    pub(super) fd: BorrowedFd<'static>,
    pub(super) is_stream: bool,
    pub(super) flags: OFlags,
    interest: EventFlags,
    timeout: Option<Duration>,
    /// When that timeout ends the call.
    deadline: Option<Instant>,
}

/// The descriptor, if the caller may have hooked it. The standard streams never are, so that printing is no wait.
#[inline]
pub(super) fn candidate(fd: c_int) -> Option<BorrowedFd<'static>> {
    // SAFETY: it is used only during the call that it was passed to. A bad number gives errors, as in libc.
    (fd > libc::STDERR_FILENO && caller::has_any(SOCKETS)).then(|| unsafe { BorrowedFd::borrow_raw(fd) })
}

/// The type of a socket that `hooks` cover. `Command` waits on a `SEQPACKET` socket, which none does.
pub(super) fn hooked_type(fd: BorrowedFd<'_>, hooks: Hooks) -> Option<SocketType> {
    let socket_type = sockopt::socket_type(fd).ok()?;
    let over_ip = match socket_type {
        SocketType::STREAM => Hooks::TCP,
        SocketType::DGRAM => Hooks::UDP,
        _ => return None,
    };
    let is_hooked = hooks.contains(over_ip | Hooks::UNIX)
        || hooks.contains(if sockopt::socket_domain(fd).ok()? == AddressFamily::UNIX { Hooks::UNIX } else { over_ip });
    is_hooked.then_some(socket_type)
}

impl Socket {
    pub(super) fn get(fd: BorrowedFd<'static>, direction: Direction) -> Option<Self> {
        let flags = fcntl_getfl(fd).ok().filter(|flags| !flags.contains(OFlags::NONBLOCK))?;
        let caller = Caller::get()?;
        let is_stream = hooked_type(fd, caller.hooks())? == SocketType::STREAM;
        let (interest, timeout) = match direction {
            Direction::In => (EventFlags::IN, SockRef::from(&fd).read_timeout()),
            Direction::Out => (EventFlags::OUT, SockRef::from(&fd).write_timeout()),
        };
        let timeout = timeout.ok()?;
        Some(Self { caller, fd, is_stream, flags, interest, timeout, deadline: timeout.and_then(deadlines::after) })
    }

    /// Suspends until the socket may be ready, or its timeout has passed.
    pub(super) fn wait(&self) -> Result<Woken, Errno> {
        self.caller.wait(&[(self.fd, self.interest)], self.deadline)
    }

    /// A Unix socket starts its timeout anew with each part that it sends. TCP has one for the whole call.
    pub(super) fn note_written(&mut self) {
        if self.timeout.is_some() && sockopt::socket_domain(self.fd) == Ok(AddressFamily::UNIX) {
            self.deadline = self.timeout.and_then(deadlines::after);
        }
    }

    /// After a `shutdown`, a datagram socket gives its end only to a call that may block.
    pub(super) fn is_shut_for_reading(&self) -> bool {
        let mut list = [PollFd::new(&self.fd, PollFlags::RDHUP)];
        poll(&mut list, Some(&Timespec::default())).is_ok() && list[0].revents().contains(PollFlags::RDHUP)
    }

    /// Suspends for a moment, for a condition that no event announces.
    pub(super) fn pause(&self) -> Result<Woken, Errno> {
        let end = Instant::now() + Duration::from_millis(2);
        self.caller.wait(&[], Some(end))?;
        Ok(if self.deadline.is_some_and(|deadline| deadline <= end) { Woken::Late } else { Woken::Ready })
    }
}
