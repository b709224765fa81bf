//! Reading and writing. Each form becomes `recvmsg` or `sendmsg`, which can be told not to block for one call.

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
    message: &'a mut msghdr,
    flags: c_int,
    done: usize,
}

impl Transfer<'_> {
    /// Moves what is left, or part of it. Returns whether the call is complete.
    unsafe fn step(&mut self, extra_flags: c_int) -> Result<bool, Errno> {
        let (fd, direction, flags) = (self.fd.as_raw_fd(), self.direction, self.flags | extra_flags);
        // SAFETY: the message is the caller's, or names the rest of its buffers.
        let call = |message: &mut msghdr| unsafe {
            checked(match direction {
                Direction::In => real::recvmsg(fd, message, flags),
                Direction::Out => real::sendmsg(fd, message, flags),
            })
        };
        if flags & MSG_PEEK != 0 {
            self.done = 0;
        }
        let count = if self.done == 0 {
            call(self.message)?
        } else {
            let rest = Vec::from_iter(unsafe { self.rest() });
            call(&mut message(rest.as_ptr(), rest.len()))?
        };
        self.done += count as usize;
        let takes_all = direction == Direction::Out || flags & MSG_WAITALL != 0;
        Ok(!takes_all || count == 0 || unsafe { self.rest() }.next().is_none())
    }

    /// The parts of the buffers that are not done.
    unsafe fn rest(&self) -> impl Iterator<Item = iovec> {
        let mut skip = self.done;
        // SAFETY: the kernel has moved bytes of this list, so it is valid.
        unsafe { slice::from_raw_parts(self.message.msg_iov, self.message.msg_iovlen) }.iter().filter_map(
            move |whole| {
                let done = skip.min(whole.iov_len);
                skip -= done;
                (done < whole.iov_len).then(|| part(whole.iov_base.wrapping_byte_add(done), whole.iov_len - done))
            },
        )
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

fn message(parts: *const iovec, count: usize) -> msghdr {
    // SAFETY: all zeroes is a message without address and control data.
    msghdr { msg_iov: parts.cast_mut(), msg_iovlen: count, ..unsafe { mem::zeroed() } }
}

/// The result of the call, or `None` if it is libc's to make.
#[inline]
unsafe fn transfer(fd: c_int, direction: Direction, message: &mut msghdr, flags: c_int) -> Option<ssize_t> {
    let fd = socket::candidate(fd).filter(|_| flags & NEVER_WAITS == 0 && message.msg_iovlen <= UIO_MAXIOV as usize)?;
    let mut transfer = Transfer { fd, direction, message, flags, done: 0 };
    match unsafe { transfer.run() } {
        Err(Errno::NOTSOCK) => None,
        // As in the kernel, an error after some progress gives the count.
        Err(error) if transfer.done == 0 => Some(returned(Err(error))),
        _ => Some(transfer.done as ssize_t),
    }
}

// SAFETY, for each function below: the caller keeps libc's contract, and the arguments are passed on unchanged.

#[unsafe(no_mangle)]
unsafe extern "C" fn read(fd: c_int, buffer: *mut c_void, size: size_t) -> ssize_t {
    // Unlike `recv`, a `read` of nothing returns at once.
    let hooked = || unsafe { transfer(fd, Direction::In, &mut message(&part(buffer, size), 1), 0) };
    (size > 0).then(hooked).flatten().unwrap_or_else(|| unsafe { real::read(fd, buffer, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn readv(fd: c_int, parts: *const iovec, count: c_int) -> ssize_t {
    let has_room = socket::candidate(fd).is_some()
        && (0..count.min(UIO_MAXIOV)).any(|index| unsafe { (*parts.add(index as usize)).iov_len } > 0);
    let hooked = || unsafe { transfer(fd, Direction::In, &mut message(parts, count as usize), 0) };
    has_room.then(hooked).flatten().unwrap_or_else(|| unsafe { real::readv(fd, parts, count) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn recv(fd: c_int, buffer: *mut c_void, size: size_t, flags: c_int) -> ssize_t {
    unsafe {
        transfer(fd, Direction::In, &mut message(&part(buffer, size), 1), flags)
            .unwrap_or_else(|| real::recv(fd, buffer, size, flags))
    }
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
    let part = part(buffer, size);
    let (mut message, mut room) = (message(&part, 1), unsafe { length.as_mut() }.filter(|_| !address.is_null()));
    if let Some(room) = &room {
        (message.msg_name, message.msg_namelen) = (address.cast(), **room);
    }
    let Some(result) = (unsafe { transfer(fd, Direction::In, &mut message, flags) }) else {
        return unsafe { real::recvfrom(fd, buffer, size, flags, address, length) };
    };
    if let Some(room) = &mut room {
        **room = message.msg_namelen;
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> ssize_t {
    unsafe {
        message
            .as_mut()
            .and_then(|message| transfer(fd, Direction::In, message, flags))
            .unwrap_or_else(|| real::recvmsg(fd, message, flags))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(fd: c_int, buffer: *const c_void, size: size_t) -> ssize_t {
    unsafe {
        transfer(fd, Direction::Out, &mut message(&part(buffer, size), 1), 0)
            .unwrap_or_else(|| real::write(fd, buffer, size))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn writev(fd: c_int, parts: *const iovec, count: c_int) -> ssize_t {
    let hooked = || unsafe { transfer(fd, Direction::Out, &mut message(parts, count as usize), 0) };
    (count > 0).then(hooked).flatten().unwrap_or_else(|| unsafe { real::writev(fd, parts, count) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn send(fd: c_int, buffer: *const c_void, size: size_t, flags: c_int) -> ssize_t {
    unsafe {
        transfer(fd, Direction::Out, &mut message(&part(buffer, size), 1), flags)
            .unwrap_or_else(|| real::send(fd, buffer, size, flags))
    }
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
    let part = part(buffer, size);
    let mut message = msghdr { msg_name: address.cast_mut().cast(), msg_namelen: length, ..message(&part, 1) };
    unsafe {
        transfer(fd, Direction::Out, &mut message, flags)
            .unwrap_or_else(|| real::sendto(fd, buffer, size, flags, address, length))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> ssize_t {
    unsafe {
        message
            .as_ref()
            .copied()
            .and_then(|mut copy| transfer(fd, Direction::Out, &mut copy, flags))
            .unwrap_or_else(|| real::sendmsg(fd, message, flags))
    }
}
