//! The hand-over of one reply, from the handler's coroutine to the connection's task.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, StatusCode};
use parking_lot::Mutex;

use super::body::{Body, Reply, StreamWriter};
use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub(crate) enum Stage {
    /// Status and headers can still change.
    #[default]
    Open,
    Streaming(StreamWriter),
    Ended,
}

#[derive(Default)]
pub(crate) struct Exchange {
    pub stage: Stage,
    pub status: Option<StatusCode>,
    pub headers: HeaderMap,
    /// How many `Response` values are left. The last one ends what the handler did not.
    pub holders: usize,
    /// A coroutine panicked while it had one, so whatever is unfinished at the end has failed.
    pub holder_panicked: bool,
    /// Set when the head is final, until the connection takes it.
    body: Option<Body>,
    connection: Option<Waker>,
}

impl Exchange {
    pub fn ensure_open(&mut self) -> Result<&mut Self> {
        match self.stage {
            Stage::Open => Ok(self),
            Stage::Streaming(_) => Err(Error::new(ErrorKind::AlreadySent, "the headers have already been sent")),
            Stage::Ended => Err(Error::new(ErrorKind::AlreadySent, "the response has already ended")),
        }
    }

    /// Makes the head final, with `content_type` unless the handler chose one.
    pub fn send(&mut self, body: Body, content_type: HeaderValue, next: Stage) -> Result<()> {
        self.ensure_open()?;
        if body.remaining() != Some(0) {
            self.headers.entry(CONTENT_TYPE).or_insert(content_type);
        }
        self.release(body, next);
        Ok(())
    }

    pub fn end(&mut self, body: Bytes, content_type: HeaderValue) -> Result<()> {
        match std::mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Streaming(writer) => writer.finish(body),
            stage => {
                self.stage = stage;
                self.send(Body::Full(body), content_type, Stage::Ended)?;
            }
        }
        Ok(())
    }

    /// Ends a reply that nobody can write to any more. Returns whether it was never answered at all.
    pub fn abandon(&mut self) -> bool {
        match std::mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Open => {
                let unanswered = self.status.is_none();
                self.status.get_or_insert(StatusCode::INTERNAL_SERVER_ERROR);
                self.release(Body::EMPTY, Stage::Ended);
                return unanswered;
            }
            Stage::Streaming(writer) => writer.finish(Bytes::new()),
            Stage::Ended => {}
        }
        false
    }

    /// Sends `reply` in place of whatever the handler had set, or breaks off a stream.
    pub fn fail(&mut self, reply: Reply) {
        if let Stage::Open = std::mem::replace(&mut self.stage, Stage::Ended) {
            let (head, body) = reply.into_parts();
            (self.status, self.headers) = (Some(head.status), head.headers);
            self.release(body, Stage::Ended);
        }
    }

    fn release(&mut self, body: Body, next: Stage) {
        self.stage = next;
        self.body = Some(body);
        if let Some(connection) = self.connection.take() {
            connection.wake();
        }
    }
}

/// The connection's end of an exchange.
pub(crate) struct PendingReply(pub Arc<Mutex<Exchange>>);

impl Future for PendingReply {
    type Output = Reply;

    fn poll(self: std::pin::Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Reply> {
        let mut exchange = self.0.lock();
        let Some(body) = exchange.body.take() else {
            exchange.connection = Some(cx.waker().clone());
            return Poll::Pending;
        };
        let mut reply = Reply::new(body);
        *reply.status_mut() = exchange.status.unwrap_or_default();
        *reply.headers_mut() = std::mem::take(&mut exchange.headers);
        Poll::Ready(reply)
    }
}

/// Only the server may frame a body: a wrong length would corrupt the replies that follow.
pub(crate) fn is_framing(name: &http::HeaderName) -> bool {
    name == CONTENT_LENGTH || name == TRANSFER_ENCODING
}
