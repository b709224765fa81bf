//! Reading and writing. A function of sockets can be told not to block for one call, so the others become one of those.

use super::{
    caller::{self, Woken},
    real::{self, checked, returned},
    socket::{self, Direction, Socket},
};
use crate::sched::suspend::check_interrupt;
use libc::*;
use rustix::{
    io::Errno,
    net::{SocketType, sockopt},
};
use std::{
    cell::Cell,
    mem,
    os::fd::{AsRawFd, BorrowedFd},
    slice,
};

/// After this many calls without a wait, the caller lets others run and looks at its cancel and time limit.
const CALLS_PER_TURN: u8 = 64;
/// A call with one of these flags never blocks.
const NEVER_WAITS: c_int = MSG_DONTWAIT | MSG_ERRQUEUE;

thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });

/// One call of the caller's, and how far it has come.
struct Transfer<'a> {
    fd: BorrowedFd<'static>,
    direction: Direction,
    /// Makes the whole call, with these flags.
    call: &'a dyn Fn(c_int) -> ssize_t,
    buffers: &'a [iovec],
    flags: c_int,
    done: usize,
}

impl Transfer<'_> {
    /// Moves what is left, or part of it. Returns whether the call is complete.
    unsafe fn step(&mut self, extra_flags: c_int) -> Result<bool, Errno> {
        let (fd, flags) = (self.fd.as_raw_fd(), self.flags | extra_flags);
        if flags & MSG_PEEK != 0 {
            self.done = 0;
        }
        let count = if self.done == 0 {
            checked((self.call)(flags))?
        } else {
            // SAFETY: these are parts of the caller's buffers.
            checked(unsafe { call_with(fd, self.direction, &Vec::from_iter(self.rest()), flags) })?
        };
        self.done += count as usize;
        let takes_all = self.direction == Direction::Out || flags & MSG_WAITALL != 0;
        Ok(!takes_all || count == 0 || self.rest().next().is_none())
    }

    /// The parts of the buffers that are not done.
    fn rest(&self) -> impl Iterator<Item = iovec> {
        let mut skip = self.done;
        self.buffers.iter().filter_map(move |whole| {
            let done = skip.min(whole.iov_len);
            skip -= done;
            (done < whole.iov_len).then(|| part(whole.iov_base.wrapping_byte_add(done), whole.iov_len - done))
        })
    }

    /// Does what the blocking call would.
    unsafe fn run(&mut self) -> Result<(), Errno> {
        if CALLS.replace(CALLS.get() % CALLS_PER_TURN + 1) == CALLS_PER_TURN
            && let Some(socket) = Socket::get(self.fd, self.direction)
        {
            socket.caller.let_others_run();
            check_interrupt()
                .inspect_err(|_| socket.caller.count_abandoned())
                .map_err(|error| caller::errno(&error))?;
        }
        let mut step = unsafe { self.step(MSG_DONTWAIT) };
        if !matches!(step, Ok(false) | Err(Errno::AGAIN)) {
            return step.map(drop);
        }
        // A datagram is whole, however short.
        if self.done > 0 && sockopt::socket_type(self.fd) != Ok(SocketType::STREAM) {
            return Ok(());
        }
        let Some(mut socket) = Socket::get(self.fd, self.direction) else { return unsafe { self.step(0) }.map(drop) };
        while matches!(step, Ok(false) | Err(Errno::AGAIN)) {
            // Data that was only peeked at keeps the socket ready.
            let woken = if self.done > 0 && self.flags & MSG_PEEK != 0 { socket.pause() } else { socket.wait() };
            let woken = woken.inspect_err(|error| {
                if self.done > 0 {
                    socket.caller.postpone(*error)
                }
            })?;
            CALLS.set(0);
            step = unsafe { self.step(MSG_DONTWAIT) };
            if !socket.is_stream && (step.is_ok() || self.direction == Direction::In && socket.is_shut_for_reading()) {
                return step.map(drop).or_else(|error| if error == Errno::AGAIN { Ok(()) } else { Err(error) });
            } else if woken == Woken::Late {
                break;
            } else if step.is_ok() && self.direction == Direction::Out {
                socket.note_written();
            }
        }
        step.map(drop)
    }
}

fn part(buffer: *const c_void, size: size_t) -> iovec {
    iovec { iov_base: buffer.cast_mut(), iov_len: size }
}

/// The caller's list of buffers. One that the kernel would refuse counts as empty.
unsafe fn list<'a>(parts: *const iovec, count: usize) -> &'a [iovec] {
    // SAFETY: the caller of libc vouches for the list.
    if parts.is_null() || count > UIO_MAXIOV as usize { &[] } else { unsafe { slice::from_raw_parts(parts, count) } }
}

unsafe fn call_with(fd: c_int, direction: Direction, buffers: &[iovec], flags: c_int) -> ssize_t {
    // SAFETY: all zeroes is a message without address and control data, and the caller vouches for the buffers.
    unsafe {
        let mut message = msghdr { msg_iov: buffers.as_ptr().cast_mut(), msg_iovlen: buffers.len(), ..mem::zeroed() };
        match direction {
            Direction::In => real::recvmsg(fd, &mut message, flags),
            Direction::Out => real::sendmsg(fd, &message, flags),
        }
    }
}

/// Stands in for a function of sockets, which `call` makes with the flags that it is given.
#[inline]
unsafe fn transfer(
    fd: c_int,
    direction: Direction,
    buffers: &[iovec],
    flags: c_int,
    call: impl Fn(c_int) -> ssize_t,
) -> ssize_t {
    let Some(fd) = socket::candidate(fd).filter(|_| flags & NEVER_WAITS == 0) else { return call(flags) };
    let mut transfer = Transfer { fd, direction, call: &call, buffers, flags, done: 0 };
    match unsafe { transfer.run() } {
        // As in the kernel, an error after some progress gives the count.
        Err(error) if transfer.done == 0 => returned(Err(error)),
        _ => transfer.done as ssize_t,
    }
}

/// Stands in for `call`, which takes any kind of file, and no flags.
#[inline]
unsafe fn transfer_any(fd: c_int, direction: Direction, buffers: &[iovec], call: impl Fn() -> ssize_t) -> ssize_t {
    // Unlike `recv`, a `read` of nothing returns at once.
    if socket::candidate(fd).is_none() || buffers.iter().all(|buffer| buffer.iov_len == 0) {
        return call();
    }
    let count = unsafe { transfer(fd, direction, buffers, 0, |flags| call_with(fd, direction, buffers, flags)) };
    if checked(count) == Err(Errno::NOTSOCK) { call() } else { count }
}

// SAFETY, for each function below: the caller keeps libc's contract, and the arguments are passed on unchanged.

#[unsafe(no_mangle)]
unsafe extern "C" fn read(fd: c_int, buffer: *mut c_void, size: size_t) -> ssize_t {
    unsafe { transfer_any(fd, Direction::In, &[part(buffer, size)], || real::read(fd, buffer, size)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn readv(fd: c_int, parts: *const iovec, count: c_int) -> ssize_t {
    unsafe { transfer_any(fd, Direction::In, list(parts, count as usize), || real::readv(fd, parts, count)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn recv(fd: c_int, buffer: *mut c_void, size: size_t, flags: c_int) -> ssize_t {
    unsafe { transfer(fd, Direction::In, &[part(buffer, size)], flags, |flags| real::recv(fd, buffer, size, flags)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn recvfrom(
    fd: c_int,
    buffer: *mut c_void,
    size: size_t,
    flags: c_int,
    address: *mut sockaddr,
    length: *mut socklen_t,
) -> ssize_t {
    let call = |flags| unsafe { real::recvfrom(fd, buffer, size, flags, address, length) };
    unsafe { transfer(fd, Direction::In, &[part(buffer, size)], flags, call) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> ssize_t {
    unsafe {
        let buffers = message.as_ref().map_or(&[][..], |message| list(message.msg_iov, message.msg_iovlen));
        transfer(fd, Direction::In, buffers, flags, |flags| real::recvmsg(fd, message, flags))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(fd: c_int, buffer: *const c_void, size: size_t) -> ssize_t {
    unsafe { transfer_any(fd, Direction::Out, &[part(buffer, size)], || real::write(fd, buffer, size)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn writev(fd: c_int, parts: *const iovec, count: c_int) -> ssize_t {
    unsafe { transfer_any(fd, Direction::Out, list(parts, count as usize), || real::writev(fd, parts, count)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn send(fd: c_int, buffer: *const c_void, size: size_t, flags: c_int) -> ssize_t {
    unsafe { transfer(fd, Direction::Out, &[part(buffer, size)], flags, |flags| real::send(fd, buffer, size, flags)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sendto(
    fd: c_int,
    buffer: *const c_void,
    size: size_t,
    flags: c_int,
    address: *const sockaddr,
    length: socklen_t,
) -> ssize_t {
    let call = |flags| unsafe { real::sendto(fd, buffer, size, flags, address, length) };
    unsafe { transfer(fd, Direction::Out, &[part(buffer, size)], flags, call) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> ssize_t {
    unsafe {
        let buffers = message.as_ref().map_or(&[][..], |message| list(message.msg_iov, message.msg_iovlen));
        transfer(fd, Direction::Out, buffers, flags, |flags| real::sendmsg(fd, message, flags))
    }
}
