//! Connecting and accepting.

use super::{
    caller::Woken,
    real::{self, checked, returned},
    socket::{self, Direction, Socket},
};
use libc::{c_int, sockaddr, socklen_t};
use parking_lot::Mutex;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{OFlags, fcntl_setfl},
    io::Errno,
    net::sockopt,
};

fn hooked_stream(fd: c_int, direction: Direction) -> Option<Socket> {
    Socket::get(socket::candidate(fd)?, direction).filter(|socket| socket.is_stream)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn connect(fd: c_int, address: *const sockaddr, length: socklen_t) -> c_int {
    // SAFETY: the arguments are the caller's.
    let call = || unsafe { real::connect(fd, address, length) };
    let Some(socket) = hooked_stream(fd, Direction::Out) else { return call() };
    let attempt = || {
        fcntl_setfl(socket.fd, socket.flags | OFlags::NONBLOCK)?;
        let result = checked(call());
        fcntl_setfl(socket.fd, socket.flags).and(result)
    };
    let connect = || {
        let mut woken = Woken::Ready;
        loop {
            woken = match (attempt(), woken) {
                (Err(Errno::INPROGRESS | Errno::ALREADY), Woken::Ready) => socket.wait()?,
                (Err(Errno::ALREADY), Woken::Late) => return Err(Errno::INPROGRESS),
                // The queue of a Unix listener is full.
                (Err(Errno::AGAIN), Woken::Ready) => socket.pause()?,
                (result, _) => return result,
            };
        }
    };
    returned(connect())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn accept4(fd: c_int, address: *mut sockaddr, length: *mut socklen_t, flags: c_int) -> c_int {
    /// `accept` cannot be told not to block, so no other worker may come between the look and the call.
    static ACCEPTING: Mutex<()> = Mutex::new(());
    // SAFETY: the arguments are the caller's.
    let call = || unsafe { real::accept4(fd, address, length, flags) };
    let is_listener = |socket: &Socket| sockopt::socket_acceptconn(socket.fd) == Ok(true);
    let Some(socket) = hooked_stream(fd, Direction::In).filter(is_listener) else { return call() };
    let attempt = || {
        let _alone = ACCEPTING.lock();
        (poll(&mut [PollFd::new(&socket.fd, PollFlags::IN)], Some(&Timespec::default())) == Ok(1))
            .then(|| checked(call()))
    };
    let accept = || loop {
        match attempt() {
            // A loop that tries again at once would starve the worker, and so the coroutines that free descriptors.
            Some(Err(error @ (Errno::MFILE | Errno::NFILE))) => return socket.pause().and(Err(error)),
            Some(result) => return result,
            None if socket.wait()? == Woken::Late => return attempt().unwrap_or(Err(Errno::AGAIN)),
            None => {}
        }
    };
    returned(accept())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn accept(fd: c_int, address: *mut sockaddr, length: *mut socklen_t) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe { accept4(fd, address, length, 0) }
}
