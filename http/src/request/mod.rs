//! A request, and the parsing of its query, cookies and form.

mod form;
#[cfg(feature = "multipart")]
mod multipart;
mod params;

use std::borrow::Cow;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, COOKIE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Uri, Version};
use serde::de::DeserializeOwned;

use self::form::Form;
pub use self::form::Upload;
pub(crate) use self::params::InputLimits;
use self::params::Syntax;
pub use self::params::{Param, Params};
use crate::{Error, Result, ServerHandle};

/// What all requests of one connection have in common.
pub(crate) struct Source {
    pub server: ServerHandle,
    pub worker_id: usize,
    pub remote_addr: SocketAddr,
    pub input_limits: InputLimits,
}

/// A request whose body has fully arrived. No method suspends.
///
/// The query, the form and the cookies are parsed when they are first asked for.
pub struct Request {
    method: Method,
    uri: Uri,
    version: Version,
    headers: HeaderMap,
    body: Bytes,
    /// Holds the body's claim on the memory budget.
    _extensions: http::Extensions,
    source: Arc<Source>,
    // Boxed, because a request is moved several times and most use none of these.
    query: OnceLock<Box<Params>>,
    cookies: OnceLock<Box<Params>>,
    form: OnceLock<Box<Form>>,
}

impl Request {
    /// `head` must have passed [`check_fields`].
    pub(crate) fn new(head: Parts, body: Bytes, source: Arc<Source>) -> Self {
        let Parts { method, uri, version, headers, extensions, .. } = head;
        let (query, cookies, form) = Default::default();
        Self { method, uri, version, headers, body, _extensions: extensions, source, query, cookies, form }
    }

    /// The method. It compares with text: `request.method() == "POST"`.
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// The path as sent, without the query: Swoole's `request_uri`.
    pub fn path(&self) -> &str {
        self.uri.path()
    }

    /// The path with its `%xx` escapes decoded: Swoole's `path_info`. It may hold `..`.
    pub fn decoded_path(&self) -> Cow<'_, str> {
        percent_encoding::percent_decode_str(self.path()).decode_utf8_lossy()
    }

    /// The whole target, with the raw query string.
    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    /// The protocol's version.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The first value of a header, whatever the case of `name`, if it is UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }

    /// All headers, with their repeats.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The address of the other end of the connection, which may be a proxy.
    pub fn remote_addr(&self) -> SocketAddr {
        self.source.remote_addr
    }

    /// The raw body, whatever its type. Cloning it does not copy it.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// Reads the body as JSON. With `?`, a body that does not fit `T` answers 400.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| Error::bad_request(format_args!("invalid JSON: {error}")))
    }

    /// The fields of the query string: Swoole's `get`.
    pub fn query(&self) -> &Params {
        self.query.get_or_init(|| Box::new(Syntax::UrlEncoded.parse(query_input(&self.uri))))
    }

    /// The cookies of all `Cookie` headers.
    pub fn cookies(&self) -> &Params {
        self.cookies.get_or_init(|| Box::new(Syntax::Cookie.parse(cookie_input(&self.headers))))
    }

    /// The text fields of a urlencoded or multipart body: Swoole's `post`. Empty for any other body.
    ///
    /// With `?`, a form that is malformed or past a limit answers 400.
    pub fn form(&self) -> Result<&Params> {
        Ok(&self.parsed_form()?.fields)
    }

    /// The files of a multipart body, in the order sent. Fails as [`form`](Self::form) does.
    pub fn files(&self) -> Result<&[Upload]> {
        Ok(&self.parsed_form()?.uploads)
    }

    /// The last file that was sent as `field`. Fails as [`form`](Self::form) does.
    pub fn file(&self, field: &str) -> Result<Option<&Upload>> {
        Ok(self.files()?.iter().rfind(|upload| upload.is_for(field)))
    }

    /// The server that took this request.
    pub fn server(&self) -> &ServerHandle {
        &self.source.server
    }

    /// The worker that took this request, counted from 0.
    pub fn worker_id(&self) -> usize {
        self.source.worker_id
    }

    fn parsed_form(&self) -> Result<&Form> {
        if let Some(form) = self.form.get() {
            return Ok(form);
        }
        let may_have_form = matches!(self.method, Method::POST | Method::PUT | Method::PATCH | Method::DELETE);
        let content_type =
            self.headers().get(CONTENT_TYPE).filter(|_| may_have_form).map_or_default(HeaderValue::as_bytes);
        let form = Form::parse(content_type, &self.body, self.source.input_limits)?;
        Ok(self.form.get_or_init(|| Box::new(form)))
    }
}

// Headers, query and body are left out: they carry passwords and sessions.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", &self.method).field("path", &self.path()).finish_non_exhaustive()
    }
}

/// Holds the query and the cookies to the limits.
pub(crate) fn check_fields(head: &Parts, limits: InputLimits) -> Result<()> {
    limits.check(Syntax::UrlEncoded, query_input(&head.uri), "query")?;
    limits.check(Syntax::Cookie, cookie_input(&head.headers), "cookies")
}

fn query_input(uri: &Uri) -> impl Iterator<Item = &[u8]> {
    uri.query().map(str::as_bytes).into_iter()
}

fn cookie_input(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    headers.get_all(COOKIE).into_iter().map(HeaderValue::as_bytes)
}
