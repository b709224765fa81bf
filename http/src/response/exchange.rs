//! The hand-over of one reply, from the handler's coroutine to the connection's task.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::header::{self, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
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
    /// Nobody can answer any more, so the connection must get an error reply from elsewhere.
    Abandoned,
}

/// Whether middleware keeps an ended reply from leaving.
#[derive(Default, PartialEq)]
enum Hold {
    #[default]
    Off,
    /// The handler is running, and for it the end is final.
    InHandler,
    /// Middleware is running, and may change the reply.
    InMiddleware,
}

#[derive(Default)]
pub(crate) struct Exchange {
    pub stage: Stage,
    pub status: Option<StatusCode>,
    pub headers: HeaderMap,
    /// What goes with the reply to the connection.
    pub extensions: http::Extensions,
    /// How many `Response` values are left. The last one ends what the handler did not.
    pub holders: usize,
    /// A coroutine panicked while it had one, so whatever is unfinished at the end has failed.
    pub holder_panicked: bool,
    /// Set when the reply has ended or begun to stream, until the connection takes it.
    pub body: Option<Body>,
    hold: Hold,
    /// What a failure goes back to. `None` before the handler, and once it has been used.
    headers_before_handler: Option<HeaderMap>,
    connection: Option<Waker>,
}

impl Exchange {
    /// Whether the head is final.
    pub fn is_sent(&self) -> bool {
        self.hold == Hold::Off && !matches!(self.stage, Stage::Open)
    }

    pub fn ensure_open(&mut self) -> Result<&mut Self> {
        match self.stage {
            Stage::Open => Ok(self),
            Stage::Ended if self.hold == Hold::InMiddleware => Ok(self),
            Stage::Streaming(_) => Err(Error::new(ErrorKind::AlreadySent, "the headers have already been sent")),
            Stage::Ended | Stage::Abandoned => {
                Err(Error::new(ErrorKind::AlreadySent, "the response has already ended"))
            }
        }
    }

    /// Gives the reply its body, with `content_type` unless the handler chose one.
    pub fn send(&mut self, body: Body, content_type: HeaderValue, next: Stage) -> Result<()> {
        self.ensure_open()?;
        if body.remaining() != Some(0) {
            self.headers.entry(CONTENT_TYPE).or_insert(content_type);
        }
        if let Stage::Streaming(_) = next {
            self.hold = Hold::Off;
        }
        self.set_body(body, next);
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

    /// Ends a reply that is still open with a line in the server's own words.
    pub fn end_with_text(&mut self, text: &str) {
        if let Stage::Open = self.stage {
            self.headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
            self.headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            self.set_body(Body::Full(format!("{text}\n").into()), Stage::Ended);
        }
    }

    /// Keeps the reply for middleware until [`release`](Self::release), unless it becomes a stream.
    pub fn hold(&mut self) {
        (self.hold, self.headers_before_handler) = (Hold::InMiddleware, None);
    }

    pub fn enter_handler(&mut self) {
        if self.hold == Hold::InMiddleware {
            (self.hold, self.headers_before_handler) = (Hold::InHandler, Some(self.headers.clone()));
        }
    }

    pub fn leave_handler(&mut self) {
        if self.hold == Hold::InHandler {
            self.hold = Hold::InMiddleware;
        }
    }

    pub fn release(&mut self) {
        self.hold = Hold::Off;
        self.wake_if_ready();
    }

    /// Takes back what has been written, and opens an error reply with `status`. If the head has left, it breaks off
    /// any stream instead, and returns `false`.
    pub fn discard(&mut self, status: StatusCode) -> bool {
        if self.is_sent() {
            self.stage = Stage::Ended;
            return false;
        }
        (self.stage, self.status, self.body) = (Stage::Open, Some(status), None);
        self.extensions.clear();
        if let Some(before) = self.headers_before_handler.take() {
            let set = std::mem::replace(&mut self.headers, before);
            for name in set.keys().filter(|name| is_meant_for_errors(name)) {
                self.headers.remove(name);
                set.get_all(name).iter().for_each(|value| _ = self.headers.append(name, value.clone()));
            }
        }
        for name in &ABOUT_THE_BODY {
            if self.headers.get(name).is_some_and(|value| !value.to_str().is_ok_and(|text| text.contains("no-store"))) {
                self.headers.remove(name);
            }
        }
        true
    }

    /// Ends a reply that nobody can write to any more.
    pub fn abandon(&mut self) {
        match std::mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Open if self.status.is_some() && !self.holder_panicked => self.set_body(Body::EMPTY, Stage::Ended),
            Stage::Open => {
                self.stage = Stage::Open;
                self.discard(StatusCode::INTERNAL_SERVER_ERROR);
                self.stage = Stage::Abandoned;
                self.wake_if_ready();
            }
            Stage::Streaming(writer) if !self.holder_panicked => writer.finish(Bytes::new()),
            _ => {}
        }
    }

    fn set_body(&mut self, body: Body, next: Stage) {
        (self.body, self.stage) = (Some(body), next);
        self.wake_if_ready();
    }

    fn wake_if_ready(&mut self) {
        if self.is_sent()
            && let Some(connection) = self.connection.take()
        {
            connection.wake();
        }
    }
}

/// They would misdescribe an error's body, or let a cache keep it.
static ABOUT_THE_BODY: [HeaderName; 9] = [
    CONTENT_TYPE,
    CONTENT_LENGTH,
    header::CONTENT_ENCODING,
    header::CONTENT_DISPOSITION,
    header::CACHE_CONTROL,
    header::EXPIRES,
    header::ETAG,
    header::LAST_MODIFIED,
    header::LOCATION,
];

/// Whether a client needs this header to read an error, or to act on it.
fn is_meant_for_errors(name: &HeaderName) -> bool {
    name.as_str().starts_with("access-control-")
        || matches!(
            name.as_str(),
            "vary" | "allow" | "retry-after" | "www-authenticate" | "upgrade" | "sec-websocket-version"
        )
}

/// The connection's end of an exchange.
pub(crate) struct PendingReply(pub Arc<Mutex<Exchange>>);

impl PendingReply {
    /// An exchange for one `Response`. A failure keeps `headers`.
    pub fn new(headers: HeaderMap) -> Self {
        let headers_before_handler = Some(headers.clone());
        Self(Arc::new(Mutex::new(Exchange { holders: 1, headers, headers_before_handler, ..Exchange::default() })))
    }
}

impl Future for PendingReply {
    /// An abandoned reply leaves the headers that its error reply should have.
    type Output = std::result::Result<Reply, HeaderMap>;

    fn poll(self: std::pin::Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut exchange = self.0.lock();
        if !exchange.is_sent() {
            exchange.connection = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let headers = std::mem::take(&mut exchange.headers);
        let Some(body) = exchange.body.take() else { return Poll::Ready(Err(headers)) };
        let mut reply = Reply::new(body);
        (*reply.status_mut(), *reply.headers_mut()) = (exchange.status.unwrap_or_default(), headers);
        *reply.extensions_mut() = std::mem::take(&mut exchange.extensions);
        Poll::Ready(Ok(reply))
    }
}

/// The `Content-Length` that a handler has set. It is sent only for `HEAD`, in place of a body that was left out.
#[derive(Clone, Copy)]
pub(crate) struct StatedLength(pub u64);

/// Only the server may frame a body: a wrong length would corrupt the replies that follow.
pub(crate) fn is_framing(name: &HeaderName) -> bool {
    name == CONTENT_LENGTH || name == TRANSFER_ENCODING
}
