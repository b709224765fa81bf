//! The reply to a request: what the handler sets, and the body that the connection sends.

pub(crate) mod body;
#[cfg(feature = "compression")]
pub(crate) mod compression;
mod cookie;
pub(crate) mod exchange;
#[cfg(feature = "static-files")]
pub(crate) mod static_files;

use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION, SET_COOKIE};
use http::{HeaderName, HeaderValue, StatusCode};
use may_swoole_runtime as co;
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use tokio::sync::mpsc::error::TrySendError;

use self::body::{Body, content_type_of, open_file};
pub use self::cookie::{Cookie, SameSite};
use self::exchange::{Exchange, Stage, StatedLength, is_framing};
use crate::{Error, ErrorKind, Result};

const fn html() -> HeaderValue {
    HeaderValue::from_static("text/html; charset=utf-8")
}

/// The reply to one request. Only [`write`](Self::write) and `sendfile` suspend.
///
/// It can be cloned, and moved to another coroutine that answers later. When the last copy is dropped, a stream is
/// finished, and a reply that was never begun is sent empty: with the status that was set, or else as a 500.
pub struct Response {
    exchange: Arc<Mutex<Exchange>>,
}

impl Response {
    /// The first holder of a new exchange.
    pub(crate) fn new(exchange: Arc<Mutex<Exchange>>) -> Self {
        Self { exchange }
    }

    pub(crate) fn exchange(&self) -> MutexGuard<'_, Exchange> {
        self.exchange.lock()
    }

    /// Sets the status, from 200 to 999. The default is 200.
    pub fn status(&self, code: u16) -> Result<&Self> {
        let status = StatusCode::from_u16(code).ok().filter(|status| !status.is_informational());
        let status = status.ok_or_else(|| Error::invalid_reply(format_args!("status {code} is not in 200..=999")))?;
        self.exchange.lock().ensure_open()?.status = Some(status);
        Ok(self)
    }

    /// Sets a header, replacing any of that name. A value with CR, LF or another control character is refused.
    ///
    /// The server sets `Content-Length` and `Transfer-Encoding` from the body. Yours are ignored, except for the length
    /// of a reply to `HEAD` whose body you leave out.
    pub fn header(&self, name: &str, value: impl AsRef<str>) -> Result<&Self> {
        let name = header_name(name)?;
        if name == CONTENT_LENGTH
            && let Ok(length) = value.as_ref().trim().parse()
        {
            self.exchange.lock().ensure_open()?.extensions.insert(StatedLength(length));
        }
        self.replace_header(&name, [header_value(&name, value.as_ref())?])
    }

    /// Sets a header to one line for each value, replacing any of that name. No values removes it.
    pub fn header_values(&self, name: &str, values: impl IntoIterator<Item: AsRef<str>>) -> Result<&Self> {
        let name = header_name(name)?;
        let values = values.into_iter().map(|value| header_value(&name, value.as_ref()));
        self.replace_header(&name, values.collect::<Result<Vec<_>>>()?)
    }

    fn replace_header(&self, name: &HeaderName, values: impl IntoIterator<Item = HeaderValue>) -> Result<&Self> {
        let mut exchange = self.exchange.lock();
        let headers = &mut exchange.ensure_open()?.headers;
        headers.remove(name);
        for value in values.into_iter().filter(|_| !is_framing(name)) {
            headers.try_append(name, value).map_err(Error::invalid_reply)?;
        }
        Ok(self)
    }

    /// Adds a `Set-Cookie` line.
    pub fn cookie(&self, cookie: Cookie) -> Result<&Self> {
        let line = cookie.into_header()?;
        self.exchange.lock().ensure_open()?.headers.append(SET_COOKIE, line);
        Ok(self)
    }

    /// Ends the reply with `body`, as HTML unless a `Content-Type` was set. After `write`, it is the last chunk.
    ///
    /// The handler may go on; the reply leaves when it next waits or returns, or else when its middleware has returned.
    /// This succeeds even if the client has left, so `?` never skips the work that follows.
    pub fn end(&self, body: impl Into<Bytes>) -> Result<()> {
        let body = body.into();
        self.exchange.lock().end(body, const { html() })
    }

    /// Ends the reply with `value` as JSON.
    pub fn json<T: Serialize + ?Sized>(&self, value: &T) -> Result<()> {
        let body = serde_json::to_vec(value)
            .map_err(|error| Error::invalid_reply(format_args!("cannot encode the reply as JSON: {error}")))?;
        let mut exchange = self.exchange.lock();
        if exchange.body.is_some() && exchange.ensure_open().is_ok() {
            // Middleware is replacing a body, whose type must go with it.
            exchange.headers.remove(CONTENT_TYPE);
        }
        exchange.end(body.into(), const { HeaderValue::from_static("application/json") })
    }

    /// Ends the reply with a redirect: 302, unless another 3xx status was set.
    pub fn redirect(&self, location: impl AsRef<str>) -> Result<()> {
        let location = header_value(&LOCATION, location.as_ref())?;
        let mut exchange = self.exchange.lock();
        exchange.ensure_open()?.headers.insert(LOCATION, location);
        exchange.status = exchange.status.filter(StatusCode::is_redirection).or(Some(StatusCode::FOUND));
        exchange.end(Bytes::new(), html())
    }

    /// Sends the headers, if they have not gone yet, and one piece of the body.
    ///
    /// Suspends while the client is behind. Fails with [`Disconnected`](ErrorKind::Disconnected) once the client has
    /// left, has read nothing for the server's `send_timeout`, or wants no body (`HEAD`).
    pub fn write(&self, chunk: impl Into<Bytes>) -> Result<()> {
        let chunk = chunk.into();
        let chunks = {
            let mut exchange = self.exchange.lock();
            if let Stage::Streaming(writer) = &exchange.stage {
                writer.chunks.clone()
            } else {
                let (writer, body) = Body::stream();
                let chunks = writer.chunks.clone();
                exchange.send(body, html(), Stage::Streaming(writer))?;
                chunks
            }
        };
        let chunk = match chunks.try_send(chunk) {
            Ok(()) => return Ok(()),
            Err(TrySendError::Closed(_)) => return Err(Error::disconnected()),
            Err(TrySendError::Full(chunk)) => chunk,
        };
        // The connection keeps the time limit, because only it can tell a slow reader from one that has stopped.
        let error = match co::wait(chunks.send(chunk)) {
            Ok(Ok(())) => return Ok(()),
            Ok(_) => Error::disconnected(),
            Err(interrupted) => interrupted.into(),
        };
        // A piece is missing, so the reply must not be able to end as if it were whole.
        self.exchange.lock().stage = Stage::Ended;
        Err(error)
    }

    /// Ends the reply with a file, typed by its extension unless a `Content-Type` was set.
    ///
    /// Suspends to open it. `path` is used as given, so never build it from a request.
    pub fn sendfile(&self, path: impl AsRef<Path>) -> Result<()> {
        self.sendfile_range(path, ..)
    }

    /// Like [`sendfile`](Self::sendfile), for a range of bytes that must lie within the file.
    pub fn sendfile_range(&self, path: impl AsRef<Path>, range: impl RangeBounds<u64>) -> Result<()> {
        let path = path.as_ref();
        let failed = |cause: &dyn fmt::Display| {
            Error::new(ErrorKind::File, format_args!("cannot send {}: {cause}", path.display()))
        };
        let owned_path = path.to_owned();
        let (file, metadata) = co::blocking(move || open_file(&owned_path))?.map_err(|error| failed(&error))?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => metadata.len(),
        };
        if start > end || end > metadata.len() {
            return Err(failed(&format_args!("{start}..{end} is outside its {} bytes", metadata.len())));
        }
        let body = Body::file(file, start, end - start).map_err(|error| failed(&error))?;
        let mut exchange = self.exchange.lock();
        exchange.ensure_open()?.headers.entry(CONTENT_TYPE).or_insert_with(|| content_type_of(path));
        exchange.send(body, html(), Stage::Ended)
    }

    /// Whether the reply has not ended, and a stream's client has not been seen to leave.
    pub fn is_writable(&self) -> bool {
        match &self.exchange.lock().stage {
            Stage::Open => true,
            Stage::Streaming(writer) => !writer.chunks.is_closed(),
            Stage::Ended | Stage::Abandoned => false,
        }
    }

    /// Whether it is too late to change the status and the headers.
    pub fn headers_sent(&self) -> bool {
        self.exchange.lock().is_sent()
    }

    /// The status so far.
    pub fn status_code(&self) -> u16 {
        self.exchange.lock().status.unwrap_or_default().as_u16()
    }

    /// The first value of a header that is set and has not been sent, if it is UTF-8.
    pub fn header_value(&self, name: &str) -> Option<String> {
        String::from_utf8(self.exchange.lock().headers.get(name)?.as_bytes().into()).ok()
    }

    /// For middleware, the body with which the reply has ended. `None` for a file or a stream, and before the end.
    pub fn body(&self) -> Option<Bytes> {
        match &self.exchange.lock().body {
            Some(Body::Full(body)) => Some(body.clone()),
            _ => None,
        }
    }
}

fn header_name(name: &str) -> Result<HeaderName> {
    HeaderName::try_from(name).map_err(|_| Error::invalid_reply(format_args!("{name:?} is no header name")))
}

fn header_value(name: &HeaderName, value: &str) -> Result<HeaderValue> {
    HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
        Error::invalid_reply(format_args!("the value of header `{name}` holds CR, LF or another control character"))
    })
}

impl Clone for Response {
    fn clone(&self) -> Self {
        self.exchange.lock().holders += 1;
        Self { exchange: self.exchange.clone() }
    }
}

impl Drop for Response {
    fn drop(&mut self) {
        let mut exchange = self.exchange.lock();
        exchange.holders -= 1;
        exchange.holder_panicked |= std::thread::panicking();
        if exchange.holders == 0 {
            exchange.abandon();
        }
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response").field("is_writable", &self.is_writable()).finish_non_exhaustive()
    }
}
