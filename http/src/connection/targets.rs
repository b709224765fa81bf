//! Lets through the request targets that Swoole takes and hyper refuses, such as `/?where=age>18`.
//!
//! Hyper has no setting for them, so the few characters are percent-encoded before it reads the request line. To know
//! where a request line starts, hyper is given one head at a time, and its own verdict on the length of the body is
//! followed. Where that verdict is missing nothing is changed, so this can never move a border between requests.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// What follows the head that hyper has just read. Only the connection's own task uses it.
pub(crate) struct Framing(AtomicU64);

impl Framing {
    const UNKNOWN: u64 = u64::MAX;
    const CHUNKED: u64 = u64::MAX - 1;

    /// Hyper has read a head. Its body has this length, or else is chunked.
    pub fn note_head(&self, length: Option<u64>) {
        self.0.store(length.unwrap_or(Self::CHUNKED), Relaxed);
    }

    /// A chunked body has been read to its end.
    pub fn note_last_chunk(&self) {
        _ = self.0.compare_exchange(Self::CHUNKED, 0, Relaxed, Relaxed);
    }

    /// What follows is not HTTP/1.
    #[cfg(feature = "websocket")]
    pub fn note_upgrade(&self) {
        self.0.store(Self::UNKNOWN, Relaxed);
    }
}

impl Default for Framing {
    fn default() -> Self {
        Self(AtomicU64::new(Self::UNKNOWN))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    /// Empty lines may come before a request.
    Start,
    Path,
    Query,
    /// In headers or in a chunked body. Both end with an empty line.
    Lines {
        is_line_empty: bool,
    },
    AfterEmptyLine,
    Body {
        left: u64,
    },
    /// Nothing more is changed on this connection.
    Opaque,
}

impl Position {
    /// How many bytes at the start of `input` can go to hyper as they are. None, if the first must be escaped.
    fn advance(&mut self, input: &[u8], framing: &Framing) -> usize {
        let mut at = 0;
        while let Some(rest @ [byte, ..]) = input.get(at..) {
            match *self {
                Self::Opaque => return input.len(),
                Self::Start if matches!(byte, b'\r' | b'\n') => at += 1,
                // Hyper has to see more than one head to know the start of HTTP/2.
                Self::Start if rest.starts_with(b"PRI *") => *self = Self::Opaque,
                Self::Start => *self = Self::Path,
                Self::Path | Self::Query => {
                    let is_notable = |byte: &u8| matches!(byte, b'\n' | b'?' | b'"' | b'`' | b'<' | b'>' | b'#');
                    let Some(found) = rest.iter().position(is_notable) else { return input.len() };
                    at += found;
                    match (rest[found], *self) {
                        (b'\n', _) => *self = Self::Lines { is_line_empty: true },
                        (b'?', _) => *self = Self::Query,
                        (b'"', Self::Path) | (b'`', Self::Query) => {}
                        _ => return at,
                    }
                    at += 1;
                }
                Self::Lines { is_line_empty: true } if *byte == b'\r' => at += 1,
                Self::Lines { is_line_empty: true } if *byte == b'\n' => {
                    *self = Self::AfterEmptyLine;
                    return at + 1;
                }
                Self::Lines { .. } => {
                    let end = memchr::memchr(b'\n', rest);
                    *self = Self::Lines { is_line_empty: end.is_some() };
                    at += end.map_or(rest.len(), |end| end + 1);
                }
                Self::AfterEmptyLine => {
                    *self = match framing.0.load(Relaxed) {
                        Framing::UNKNOWN => Self::Opaque,
                        Framing::CHUNKED => Self::Lines { is_line_empty: true },
                        left => {
                            framing.0.store(Framing::UNKNOWN, Relaxed);
                            Self::Body { left }
                        }
                    }
                }
                Self::Body { left: 0 } => *self = Self::Start,
                Self::Body { left } => {
                    let taken = left.min(rest.len() as u64);
                    *self = Self::Body { left: left - taken };
                    return at + taken as usize;
                }
            }
        }
        at
    }
}

/// Escapes a target as a connection would, for a request that comes without one.
pub(crate) fn escape_target(mut target: &[u8]) -> Vec<u8> {
    let (mut position, mut escaped) = (Position::Path, Vec::new());
    while !target.is_empty() {
        match position.advance(target, &Framing::default()) {
            0 => escaped.extend(percent_encoding::percent_encode_byte(target.get_u8()).bytes()),
            passed => escaped.extend(target.copy_to_bytes(passed)),
        }
    }
    escaped
}

/// The transport of an HTTP/1 connection.
pub(crate) struct LenientTargets<T> {
    transport: T,
    framing: Arc<Framing>,
    position: Position,
    /// Input that hyper has not been given yet.
    held: Bytes,
    /// The rest of an escape, which comes before `held`.
    escape: &'static [u8],
}

impl<T> LenientTargets<T> {
    pub fn new(transport: T, framing: Arc<Framing>) -> Self {
        Self { transport, framing, position: Position::Start, held: Bytes::new(), escape: &[] }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for LenientTargets<T> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { transport, framing, position, held, escape } = self.get_mut();
        if held.is_empty() && escape.is_empty() {
            let start = buffer.filled().len();
            ready!(Pin::new(transport).poll_read(cx, buffer))?;
            let input = &buffer.filled()[start..];
            let passed = position.advance(input, framing);
            if passed == input.len() {
                return Poll::Ready(Ok(()));
            }
            *held = Bytes::copy_from_slice(&input[passed..]);
            buffer.set_filled(start + passed);
            if passed > 0 {
                return Poll::Ready(Ok(()));
            }
        }
        if escape.is_empty() && buffer.remaining() > 0 {
            match position.advance(&held[..held.len().min(buffer.remaining())], framing) {
                0 => *escape = percent_encoding::percent_encode_byte(held.get_u8()).as_bytes(),
                passed => buffer.put_slice(&held.split_to(passed)),
            }
        }
        let (now, later) = escape.split_at(escape.len().min(buffer.remaining()));
        buffer.put_slice(now);
        *escape = later;
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for LenientTargets<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.transport.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(cx)
    }
}
