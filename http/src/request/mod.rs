//! A request, and the parsing of its query, cookies and form.

mod form;
#[cfg(feature = "multipart")]
mod multipart;
mod params;
mod proxies;
mod routes;
mod values;

use std::any::{Any, type_name};
use std::borrow::Cow;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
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
pub(crate) use self::proxies::Proxies;
pub(crate) use self::routes::{NO_ROUTE, Route, RouteId, RouteTable};
use self::values::Values;
use crate::{Error, ErrorKind, Result, ServerHandle};

/// What all requests of one connection have in common.
pub(crate) struct Source {
    pub server: ServerHandle,
    pub worker_id: usize,
    pub remote_addr: SocketAddr,
    pub input_limits: InputLimits,
    pub routes: Arc<RouteTable>,
    pub proxies: Arc<Proxies>,
}

impl Source {
    pub fn client_ip(&self, headers: &HeaderMap) -> IpAddr {
        self.proxies.client_ip(self.remote_addr.ip(), headers)
    }
}

/// A request whose body has fully arrived. No method suspends, and a clone shares all its contents.
///
/// The query, the form and the cookies are parsed when they are first asked for.
#[derive(Clone)]
pub struct Request(Arc<Contents>);

struct Contents {
    /// Its extensions hold the body's claim on the memory budget.
    head: Parts,
    body: Bytes,
    source: Arc<Source>,
    route: RouteId,
    values: Values,
    // Boxed, because most requests use none of these.
    query: OnceLock<Box<Params>>,
    cookies: OnceLock<Box<Params>>,
    form: OnceLock<Box<Form>>,
}

impl Request {
    /// `head` must have passed [`check_fields`].
    pub(crate) fn new(head: Parts, body: Bytes, source: Arc<Source>) -> Self {
        let route = source.routes.find(&head.method, head.uri.path());
        let (values, query, cookies, form) = Default::default();
        Self(Arc::new(Contents { head, body, source, route, values, query, cookies, form }))
    }

    /// A refused request, for the error hook. It has no body, and no fields if they broke a limit.
    pub(crate) fn refused(head: Parts, source: Arc<Source>) -> Self {
        let is_past_limits = check_fields(&head, source.input_limits).is_err();
        let request = Self::new(head, Bytes::new(), source);
        if is_past_limits {
            _ = (request.0.query.set(Box::default()), request.0.cookies.set(Box::default()));
        }
        request
    }

    pub(crate) fn route_id(&self) -> RouteId {
        self.0.route
    }

    pub(crate) fn route_table(&self) -> &RouteTable {
        &self.0.source.routes
    }

    /// The method. It compares with text: `request.method() == "POST"`.
    pub fn method(&self) -> &Method {
        &self.0.head.method
    }

    /// The path as sent, without the query: Swoole's `request_uri`.
    pub fn path(&self) -> &str {
        self.0.head.uri.path()
    }

    /// The path with its `%xx` escapes decoded: Swoole's `path_info`. It may hold `..`.
    pub fn decoded_path(&self) -> Cow<'_, str> {
        percent_encoding::percent_decode_str(self.path()).decode_utf8_lossy()
    }

    /// The path of the route that matched, such as `/users/{id}`.
    pub fn route(&self) -> Option<&str> {
        (self.0.route != NO_ROUTE).then(|| self.route_table().routes()[self.0.route].path.as_str())
    }

    /// A parameter of the route's path, decoded and parsed. With `?`, a value that does not fit `T` answers 400.
    pub fn param<T: FromStr<Err: fmt::Display>>(&self, name: &str) -> Result<T> {
        let parse = |text: &str| {
            let text = percent_encoding::percent_decode_str(text).decode_utf8();
            let text = text.map_err(|_| Error::bad_request(format_args!("path parameter `{name}` is not UTF-8")))?;
            text.parse().map_err(|error| Error::bad_request(format_args!("path parameter `{name}`: {error}")))
        };
        self.route_table().param(self.method(), self.path(), name, parse).unwrap_or_else(|| {
            Err(Error::new(ErrorKind::Misuse, format_args!("the route has no parameter `{{{name}}}`")))
        })
    }

    /// Hands `value` on to later middleware, the handler and the error hook. It hides an earlier one of its type.
    #[doc(alias = "withAttribute")]
    pub fn set_value(&self, value: impl Any + Send + Sync) {
        self.0.values.push(value);
    }

    /// The `T` that middleware or a tower layer has set. With `?`, a missing one is logged and answers 500.
    #[doc(alias = "getAttribute")]
    pub fn value<T: Any + Send + Sync>(&self) -> Result<&T> {
        self.0.values.latest().or_else(|| self.0.head.extensions.get()).ok_or_else(|| {
            Error::new(ErrorKind::Misuse, format_args!("no middleware has set a value of type {}", type_name::<T>()))
        })
    }

    /// The whole target, with the raw query string.
    pub fn uri(&self) -> &Uri {
        &self.0.head.uri
    }

    /// The protocol's version.
    pub fn version(&self) -> Version {
        self.0.head.version
    }

    /// The first value of a header, whatever the case of `name`, if it is UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.0.head.headers.get(name)?.as_bytes()).ok()
    }

    /// All headers, with their repeats.
    pub fn headers(&self) -> &HeaderMap {
        &self.0.head.headers
    }

    /// The address of the other end of the connection, which may be a proxy.
    pub fn remote_addr(&self) -> SocketAddr {
        self.0.source.remote_addr
    }

    /// The client's address: that of the connection, or what [trusted proxies](crate::Server::trusted_proxies) report.
    pub fn client_ip(&self) -> IpAddr {
        self.0.source.client_ip(self.headers())
    }

    /// The raw body, whatever its type. Cloning it does not copy it.
    pub fn body(&self) -> &Bytes {
        &self.0.body
    }

    /// Reads the body as JSON. With `?`, a body that does not fit `T` answers 400.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.0.body).map_err(|error| Error::bad_request(format_args!("invalid JSON: {error}")))
    }

    /// The fields of the query string: Swoole's `get`.
    pub fn query(&self) -> &Params {
        self.0.query.get_or_init(|| Box::new(Syntax::UrlEncoded.parse(query_input(&self.0.head.uri))))
    }

    /// The cookies of all `Cookie` headers.
    pub fn cookies(&self) -> &Params {
        self.0.cookies.get_or_init(|| Box::new(Syntax::Cookie.parse(cookie_input(&self.0.head.headers))))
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
        &self.0.source.server
    }

    /// The worker that took this request, counted from 0.
    pub fn worker_id(&self) -> usize {
        self.0.source.worker_id
    }

    fn parsed_form(&self) -> Result<&Form> {
        if let Some(form) = self.0.form.get() {
            return Ok(form);
        }
        let may_have_form = matches!(self.0.head.method, Method::POST | Method::PUT | Method::PATCH | Method::DELETE);
        // Repeated lines are one list, as they are to PHP.
        let lines = self.headers().get_all(CONTENT_TYPE).into_iter().filter(|_| may_have_form);
        let content_type = lines.map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b',');
        let form = Form::parse(&content_type, &self.0.body, self.0.source.input_limits)?;
        Ok(self.0.form.get_or_init(|| Box::new(form)))
    }
}

// Headers, query and body are left out: they carry passwords and sessions.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.0.head.method)
            .field("path", &self.path())
            .finish_non_exhaustive()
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
