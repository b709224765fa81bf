//! A socket that follows its borrower from one event loop to another.

use std::{
    io::{self, Read},
    mem::MaybeUninit,
    os::fd::OwnedFd,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use may_swoole_runtime::host;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpStream, UnixStream, lookup_host},
};

use crate::url::Address;

const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));
/// The head start that each candidate address gets over the next.
const HEAD_START: Duration = Duration::from_millis(250);

/// A plain thread blocks in the socket for a prompt reply, which spares it the detour through the background worker.
/// Its time limits go unwatched meanwhile, so it does that only briefly, and only so often for each write.
const BLOCK: Timespec = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
const BLOCKS_PER_WRITE: u8 = 2;
/// After this many reads without a wait, the caller gets to look at its time limit. Off a worker nothing else sees to it.
const READS_PER_TURN: u8 = 32;

pub(super) struct Socket {
    /// A Unix socket is held as a `TcpStream` too: reading and writing are the same calls. `None` if a move failed.
    stream: Option<TcpStream>,
    event_loop: u64,
    is_awaited: bool,
    blocks_left: u8,
    reads_in_a_row: u8,
}

impl Socket {
    pub async fn connect(address: &Address) -> io::Result<Self> {
        let stream = match address {
            Address::Unix(path) => {
                TcpStream::from_std(OwnedFd::from(UnixStream::connect(path).await?.into_std()?).into())?
            }
            Address::Tcp { host, port } => {
                let attempts = lookup_host((host.as_str(), *port)).await?.map(TcpStream::connect);
                let stream = first_success(attempts)
                    .await
                    .map_err(|errors| errors.into_iter().next().unwrap_or(io::ErrorKind::AddrNotAvailable.into()))?;
                stream.set_nodelay(true)?;
                SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
                stream
            }
        };
        Ok(Self {
            stream: Some(stream),
            event_loop: host::loop_id(),
            is_awaited: false,
            blocks_left: 0,
            reads_in_a_row: 0,
        })
    }

    /// Whether the peer has neither sent anything nor hung up. It asks the kernel, not the event loop.
    pub fn is_quiet(&self) -> bool {
        let peek = |stream| SockRef::from(stream).peek(&mut [MaybeUninit::uninit()]);
        self.stream.as_ref().is_some_and(|stream| peek(stream).is_err_and(|e| e.kind() == io::ErrorKind::WouldBlock))
    }

    /// The stream, registered with the caller's event loop. The one that had it may be busy, or gone.
    fn here(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        let event_loop = host::loop_id();
        if event_loop != self.event_loop
            && let Some(stream) = self.stream.take()
        {
            self.stream = Some(TcpStream::from_std(stream.into_std()?)?);
            self.event_loop = event_loop;
        }
        self.stream.as_mut().map(Pin::new).ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    fn blocks_until_input(&mut self) -> bool {
        let Some(stream) = self.stream.as_ref().filter(|_| self.blocks_left > 0 && host::is_plain_thread()) else {
            return false;
        };
        let has_input = poll(&mut [PollFd::new(stream, PollFlags::IN)], Some(&BLOCK)) == Ok(1);
        self.blocks_left = if has_input { self.blocks_left - 1 } else { 0 };
        has_input
    }

    /// Reads input that the kernel has reported, whether or not the event loop knows of it.
    fn read_now(&mut self, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let count = (&*SockRef::from(&*self.here()?)).read(buffer.initialize_unfilled())?;
        buffer.advance(count);
        self.is_awaited = false;
        Poll::Ready(Ok(()))
    }

    /// Writes without an event loop, which would first have to learn that a newly moved socket is writable.
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        SockRef::from(self.stream.as_ref().ok_or(io::ErrorKind::NotConnected)?).send(bytes)
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.reads_in_a_row = (self.reads_in_a_row + 1) % READS_PER_TURN;
        if self.reads_in_a_row == 0 {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        if self.blocks_until_input() {
            return self.read_now(buffer);
        }
        let result = self.here()?.poll_read(cx, buffer);
        // Being polled again without news means that a timer has fired, and the server is about to be judged slow. A
        // busy event loop may just not have come to this socket yet, so the kernel has the last word.
        if result.is_pending() && self.is_awaited && !self.is_quiet() {
            return self.read_now(buffer);
        }
        self.is_awaited = result.is_pending();
        if self.is_awaited {
            self.reads_in_a_row = 0;
        }
        result
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        (self.blocks_left, self.reads_in_a_row) = (BLOCKS_PER_WRITE, 0);
        match self.try_write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.here()?.poll_write(cx, bytes),
            result => Poll::Ready(result),
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.here()?.poll_shutdown(cx)
    }
}

/// A byte stream over a [`Socket`]: the socket itself, or TLS.
pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Unpin {
    fn socket(&self) -> &Socket;
}

impl Transport for Socket {
    fn socket(&self) -> &Socket {
        self
    }
}

/// Starts each attempt when the one before has failed or is slow, so that a silent address cannot use up the time.
pub(crate) async fn first_success<T, E>(
    attempts: impl IntoIterator<Item = impl Future<Output = Result<T, E>>>,
) -> Result<T, Vec<E>> {
    let mut attempts = attempts.into_iter();
    let (mut running, mut errors) = (FuturesUnordered::new(), Vec::new());
    loop {
        running.extend(attempts.next());
        match tokio::time::timeout(HEAD_START, running.next()).await {
            Ok(Some(Ok(value))) => return Ok(value),
            Ok(Some(Err(error))) => errors.push(error),
            Ok(None) => return Err(errors),
            Err(_slow) => {}
        }
    }
}
