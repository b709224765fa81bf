//! Sockets on a tokio event loop.

use std::{
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    sync::Arc,
};
use tokio::io::{ReadBuf, unix::AsyncFd};

/// A socket of `std`, which keeps one descriptor open for as long as it lives.
pub(crate) trait StdSocket: AsRawFd {}

impl StdSocket for OwnedFd {}
impl StdSocket for std::net::TcpStream {}
impl StdSocket for std::net::TcpListener {}
impl StdSocket for std::os::unix::net::UnixStream {}
impl StdSocket for std::os::unix::net::UnixListener {}

/// Registers a socket with the current tokio runtime.
pub(crate) fn register<S: StdSocket>(socket: Arc<S>) -> io::Result<AsyncFd<Arc<S>>> {
    // SAFETY: the `AsyncFd` owns a share of the socket, so the descriptor stays open and the same until it is dropped.
    Ok(unsafe { AsyncFd::register(socket) }?)
}

/// Reads from a socket into the unfilled part of `buffer`, without clearing that part first. Returns the count.
pub(crate) fn receive(socket: impl AsFd, buffer: &mut ReadBuf<'_>) -> io::Result<usize> {
    // SAFETY: `recv` only writes, so no byte becomes uninitialized.
    let ((received, _), _) =
        rustix::net::recv(socket, unsafe { buffer.unfilled_mut() }, rustix::net::RecvFlags::empty())?;
    let count = received.len();
    // SAFETY: the kernel has written these bytes.
    unsafe { buffer.assume_init(count) };
    buffer.advance(count);
    Ok(count)
}
