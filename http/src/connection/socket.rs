//! The TCP stream under every protocol. It gives up on a client that stops reading, and closes without losing a reply.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

use super::state::State;

/// How long a closing connection discards input, so that the client can read the last reply.
pub(crate) const LINGER: Duration = Duration::from_secs(2);
/// Up to this size, joining head and body for `send` costs less than the kernel's longer way for `writev`.
const SMALL_REPLY: usize = 1024;

/// rustls and tungstenite read this much at a time, which for a large message means many system calls.
const SMALL_READ: usize = 4096;
const READ_AHEAD: usize = 32 * 1024;

/// What the kernel may hold for a WebSocket client, besides what is on its way. Left alone it takes megabytes, a copy for
/// each client, and reports no progress until a third of that is gone, so that a slow reader looks like a stalled one.
#[cfg(feature = "websocket")]
const MOST_UNSENT: u32 = 32 * 1024;

pub(crate) struct Socket {
    stream: TcpStream,
    state: Arc<State>,
    /// Input behind a small read that came back full. Holds no memory while it is empty.
    ahead: Bytes,
    /// Runs only while a write is blocked.
    stalled: Option<Pin<Box<Sleep>>>,
    lingering: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    pub fn new(stream: TcpStream, state: Arc<State>) -> Self {
        Self { stream, state, ahead: Bytes::new(), stalled: None, lingering: None }
    }

    /// After an error here, the next read finds the connection closed.
    fn read_ahead(&mut self) {
        let mut ahead = Vec::with_capacity(READ_AHEAD);
        if let Ok(1..) = self.stream.try_read_buf(&mut ahead) {
            self.ahead = ahead.into();
        }
    }

    #[cfg(feature = "websocket")]
    fn limit_unsent_if_upgraded(&self) {
        use std::sync::atomic::Ordering::Relaxed;
        if self.state.is_newly_upgraded.load(Relaxed) {
            self.state.is_newly_upgraded.store(false, Relaxed);
            // A Unix socket has no such option, and its buffer is small anyway.
            _ = socket2::SockRef::from(&self.stream).set_tcp_notsent_lowat(MOST_UNSENT);
        }
    }

    fn watch_write(&mut self, cx: &mut Context<'_>, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.state.note_output(written.is_pending());
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        let timeout = self.state.settings().send_timeout;
        ready!(self.stalled.get_or_insert_with(|| Box::pin(sleep(timeout))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        if self.ahead.is_empty() {
            ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
            if buffer.remaining() == 0 && room <= SMALL_READ {
                self.read_ahead();
            }
        } else {
            let count = room.min(self.ahead.len());
            buffer.put_slice(&self.ahead.split_to(count));
        }
        if buffer.remaining() < room {
            self.state.note_input();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        #[cfg(feature = "websocket")]
        self.limit_unsent_if_upgraded();
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.watch_write(cx, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length = slices.iter().map(|slice| slice.len()).sum();
        if length <= SMALL_REPLY {
            let mut joined = [0; SMALL_REPLY];
            let length = io::Write::write_vectored(&mut &mut joined[..length], slices)?;
            return self.poll_write(cx, &joined[..length]);
        }
        #[cfg(feature = "websocket")]
        self.limit_unsent_if_upgraded();
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.watch_write(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Closing with unread input resets the connection, which destroys a reply that the client has yet to read.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, state, ahead, lingering, .. } = self.get_mut();
        let mut discarded = [0; 4096];
        let deadline = match lingering {
            Some(deadline) => deadline,
            None => {
                ready!(Pin::new(&mut *stream).poll_shutdown(cx))?;
                if !state.expects_input() && ahead.is_empty() && !matches!(stream.try_read(&mut discarded), Ok(1..)) {
                    return Poll::Ready(Ok(()));
                }
                lingering.insert(Box::pin(sleep(LINGER)))
            }
        };
        while deadline.as_mut().poll(cx).is_pending() {
            let mut buffer = ReadBuf::new(&mut discarded);
            if ready!(Pin::new(&mut *stream).poll_read(cx, &mut buffer)).is_err() || buffer.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.state.has_broken_reply() {
            _ = self.stream.set_zero_linger();
        }
    }
}
