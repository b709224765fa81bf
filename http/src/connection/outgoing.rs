//! A reply's body as hyper takes it, and what its progress tells the connection.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Version;
use hyper::body::{Frame, SizeHint};

use super::state::Busy;
use crate::response::body::Body;

/// HTTP/2 takes a piece whatever its size, and asks for the next only as the client reads. That asking is the only
/// sign of life, since a client that withholds its window never blocks the socket.
const HTTP2_PIECE: usize = 64 * 1024;

/// A reply's body, which keeps its connection busy until hyper has taken all of it.
pub(crate) struct Outgoing {
    body: Body,
    busy: Busy,
    version: Version,
    /// What is left of a chunk that is going out in pieces.
    rest: Bytes,
    awaits_client: bool,
}

impl Outgoing {
    pub fn new(body: Body, busy: Busy, version: Version) -> Self {
        let mut outgoing = Self { body, busy, version, rest: Bytes::new(), awaits_client: false };
        outgoing.set_awaits_client(true);
        outgoing
    }

    fn set_awaits_client(&mut self, awaits_client: bool) {
        if self.version == Version::HTTP_2 && std::mem::replace(&mut self.awaits_client, awaits_client) != awaits_client
        {
            self.busy.0.note_reply_progress(awaits_client);
        }
    }

    fn remaining(&self) -> Option<u64> {
        Some(self.body.remaining()? + self.rest.len() as u64)
    }
}

impl hyper::body::Body for Outgoing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        self.set_awaits_client(false);
        if self.rest.is_empty() {
            self.rest = ready!(self.body.poll_chunk(cx)).inspect_err(|_| {
                // In HTTP/1.0 a normal close ends a body, so a broken one needs a reset.
                if self.version == Version::HTTP_10 {
                    self.busy.0.note_broken_reply();
                }
            })?;
        }
        self.set_awaits_client(true);
        let is_split = self.version == Version::HTTP_2 && self.rest.len() > HTTP2_PIECE;
        let piece = if is_split { self.rest.split_to(HTTP2_PIECE) } else { std::mem::take(&mut self.rest) };
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.remaining().map(SizeHint::with_exact).unwrap_or_default()
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.set_awaits_client(false);
    }
}
