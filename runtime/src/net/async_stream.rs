//! The async form of a socket, for the client of a protocol.

use super::socket::Socket;
use crate::{sched::event_loop::is_plain_thread, sys};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    net::{RecvFlags, SendFlags, Shutdown, recv, send, shutdown},
};
use std::{
    io::{self, ErrorKind::WouldBlock},
    os::fd::OwnedFd,
    pin::Pin,
    task::{Context, Poll, ready},
};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A plain thread blocks in the socket for a prompt reply, which spares it the detour through the background worker.
/// Its time limits go unwatched meanwhile, so it does that only briefly, and only so often for each write.
const BLOCK: Timespec = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
const BLOCKS_PER_WRITE: u8 = 2;
/// After reading this much without a wait, the caller lets others run and looks at its time limit.
const BYTES_PER_TURN: usize = 16 * 1024;

/// A TCP or Unix connection that any worker or thread may poll, one at a time.
#[derive(Debug)]
pub struct AsyncStream {
    socket: Socket<OwnedFd>,
    is_awaited: bool,
    blocks_left: u8,
    bytes_in_a_row: usize,
}

impl AsyncStream {
    /// Takes over a connected socket, which must be non-blocking.
    pub fn new(socket: impl Into<OwnedFd>) -> Self {
        Self { socket: Socket::new(socket.into()), is_awaited: false, blocks_left: 0, bytes_in_a_row: 0 }
    }

    /// Whether the peer has neither sent anything nor hung up. It asks the kernel, not the event loop.
    pub fn is_quiet(&self) -> bool {
        recv(&self.socket.inner, &mut [0; 1], RecvFlags::PEEK) == Err(Errno::AGAIN)
    }

    fn blocks_until_input(&mut self) -> bool {
        if self.blocks_left == 0 || !is_plain_thread() {
            return false;
        }
        let has_input = poll(&mut [PollFd::new(&self.socket.inner, PollFlags::IN)], Some(&BLOCK)) == Ok(1);
        self.blocks_left = if has_input { self.blocks_left - 1 } else { 0 };
        has_input
    }

    /// Reads input that the kernel has reported, whether or not the event loop knows of it.
    fn read_now(&mut self, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.is_awaited = false;
        Poll::Ready(sys::receive(&self.socket.inner, buffer).map(drop))
    }

    fn read_when_ready(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let entry = self.socket.entry_mut()?;
        loop {
            let mut ready = ready!(entry.poll_read_ready(cx))?;
            if let Ok(count) = ready.try_io(|entry| sys::receive(entry.get_ref(), buffer)) {
                // A short read has emptied the socket, so the next one need not ask the kernel.
                if count? > 0 && buffer.remaining() > 0 {
                    ready.clear_ready();
                }
                return Poll::Ready(Ok(()));
            }
        }
    }

    fn read(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.blocks_until_input() {
            return self.read_now(buffer);
        }
        let result = self.read_when_ready(cx, buffer);
        // A second poll with no event means that a timer has fired. A busy event loop may not have come to this socket
        // yet, so ask the kernel before the peer is judged slow.
        if result.is_pending() && self.is_awaited && !self.is_quiet() {
            return self.read_now(buffer);
        }
        self.is_awaited = result.is_pending();
        result
    }
}

impl AsyncRead for AsyncStream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let result = if self.bytes_in_a_row >= BYTES_PER_TURN {
            cx.waker().wake_by_ref();
            Poll::Pending
        } else {
            self.read(cx, buffer)
        };
        self.bytes_in_a_row = if result.is_pending() { 0 } else { self.bytes_in_a_row + room - buffer.remaining() };
        result
    }
}

impl AsyncWrite for AsyncStream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        (self.blocks_left, self.bytes_in_a_row) = (BLOCKS_PER_WRITE, 0);
        let write = |socket: &OwnedFd| Ok(send(socket, bytes, SendFlags::NOSIGNAL)?);
        // The event loop would first have to learn that a newly moved socket is writable.
        let written: io::Result<usize> = write(&self.socket.inner);
        if !written.as_ref().is_err_and(|error| error.kind() == WouldBlock) {
            return Poll::Ready(written);
        }
        let entry = self.socket.entry_mut()?;
        loop {
            if let Ok(written) = ready!(entry.poll_write_ready(cx))?.try_io(|entry| write(entry.get_ref())) {
                return Poll::Ready(written);
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(shutdown(&self.socket.inner, Shutdown::Write)?))
    }
}
