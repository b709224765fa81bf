//! A client that hands requests to a server in memory.

use std::borrow::Cow;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Deref;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue};
use may_swoole_runtime as co;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::builder::InMemory;
use crate::connection::{answer_in_memory, escape_target};
use crate::{Error, ErrorKind, Result, Server, ServerHandle};

impl Server {
    /// Starts the server with its workers and callbacks but no port, and returns a client for it. Suspends.
    pub fn test_client(self) -> Result<TestClient> {
        self.launch_in_memory().map(TestClient)
    }
}

/// Sends requests to a server without a socket, from [`Server::test_client`]. Dropping it starts the server's shutdown.
pub struct TestClient(InMemory);

macro_rules! requests_for {
    ($($name:ident $method:literal)*) => {$(
        #[doc = concat!("Begins a `", $method, "` request.")]
        pub fn $name(&self, target: &str) -> TestRequest<'_> {
            self.request($method, target)
        }
    )*};
}

impl TestClient {
    requests_for!(get "GET" post "POST" put "PUT" patch "PATCH" delete "DELETE");

    /// Begins a request for `target`, which is a path with any query.
    pub fn request(&self, method: &str, target: &str) -> TestRequest<'_> {
        TestRequest {
            server: &self.0,
            head: http::Request::builder().method(method).uri(escape_target(target.as_bytes())),
            body: Ok(Bytes::new()),
            remote_addr: (Ipv4Addr::LOCALHOST, 0).into(),
        }
    }

    /// Shuts the server down as SIGTERM would, and suspends until it has stopped.
    pub fn stop(self) -> Result<()> {
        self.0.server.stop()
    }
}

impl Deref for TestClient {
    type Target = ServerHandle;

    fn deref(&self) -> &ServerHandle {
        &self.0.server
    }
}

/// A request of a [`TestClient`]. A mistake in it is the error of [`send`](Self::send).
#[must_use = "a request does nothing until `send`"]
pub struct TestRequest<'a> {
    server: &'a InMemory,
    head: http::request::Builder,
    body: serde_json::Result<Bytes>,
    remote_addr: SocketAddr,
}

impl TestRequest<'_> {
    /// Adds a header.
    pub fn header(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        Self { head: self.head.header(name, value.as_ref()), ..self }
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: Ok(body.into()), ..self }
    }

    /// Sets the body to `value` as JSON.
    pub fn json<T: Serialize + ?Sized>(self, value: &T) -> Self {
        Self { body: serde_json::to_vec(value).map(Bytes::from), ..self }
            .header(CONTENT_TYPE.as_str(), "application/json")
    }

    /// Sets the body to a urlencoded form.
    pub fn form<'text>(self, fields: impl IntoIterator<Item = (&'text str, &'text str)>) -> Self {
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let fields: Vec<_> =
            fields.into_iter().map(|(name, text)| format!("{}={}", encode(name), encode(text))).collect();
        self.body(fields.join("&")).header(CONTENT_TYPE.as_str(), "application/x-www-form-urlencoded")
    }

    /// Sets where the request comes from. The default is `127.0.0.1`.
    pub fn remote_addr(self, remote_addr: SocketAddr) -> Self {
        Self { remote_addr, ..self }
    }

    /// Suspends until the whole reply has come. Fails if the server breaks a stream off.
    pub fn send(self) -> Result<TestReply> {
        let invalid =
            |cause: &dyn std::fmt::Display| Error::new(ErrorKind::Misuse, format_args!("bad request: {cause}"));
        let body = self.body.map_err(|error| invalid(&error))?;
        let mut request = self.head.body(body).map_err(|error| invalid(&error))?;
        let length = request.body().len();
        request.headers_mut().entry(HOST).or_insert(HeaderValue::from_static("localhost"));
        if length > 0 {
            request.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
        let answer = answer_in_memory(self.server.worker.clone(), self.remote_addr, request);
        let reply = co::wait(self.server.event_loop.spawn(answer))?.unwrap_or_else(|error| Err(error.into()));
        reply.map(TestReply).map_err(|error| Error::new(ErrorKind::Disconnected, error))
    }
}

/// A whole reply, from [`TestRequest::send`].
#[derive(Debug)]
pub struct TestReply(http::Response<Bytes>);

impl TestReply {
    /// The status.
    pub fn status(&self) -> u16 {
        self.0.status().as_u16()
    }

    /// The first value of a header, whatever the case of `name`, if it is UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers().get(name)?.as_bytes()).ok()
    }

    /// All headers, without those that only a connection adds, such as `Date` and the body's length.
    pub fn headers(&self) -> &HeaderMap {
        self.0.headers()
    }

    /// The body.
    pub fn body(&self) -> &Bytes {
        self.0.body()
    }

    /// The body as text, with U+FFFD for what is not UTF-8.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.body())
    }

    /// Reads the body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(self.body())
            .map_err(|error| Error::invalid_reply(format_args!("the reply is not that JSON: {error}")))
    }
}
