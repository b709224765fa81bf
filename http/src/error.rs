use std::error::Error as StdError;
use std::fmt;

use http::StatusCode;
use may_swoole_runtime::Unavailable;
use may_swoole_server as server;
pub use may_swoole_server::{BoxError, HandlerResult};

/// The result of a call to the server, a request or a response.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, for code that must tell failures apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The server could not start: a setting, its address or a start callback is at fault.
    Start,
    /// The client sent something unusable. A handler that returns this error answers 400 with its message.
    BadRequest,
    /// It was made by [`Error::with_status`], for a status other than 400.
    Status,
    /// The application asked for what does not exist, such as a path parameter that its route does not have.
    Misuse,
    /// Something is down or full, as when there is no room for another coroutine. A handler answers it with 503.
    Unavailable,
    /// A status, header, cookie or JSON value cannot be sent.
    InvalidReply,
    /// The response has ended, or its headers have already gone out.
    AlreadySent,
    /// The client has left or does not read. That is logged only if it comes from a WebSocket call.
    Disconnected,
    /// A file could not be read or written.
    File,
    /// The coroutine's wait was canceled, or ran into a `co::timeout`.
    Canceled,
    /// A task, a table or a TCP connection failed, and its `server::Error` was converted.
    Server,
}

/// A failure of the server, a request or a response. It prints as one line that includes its cause.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    /// What the error means to a client is here, since wrappers such as `anyhow` pass on only an error's sources.
    source: Option<BoxError>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let source: Option<BoxError> = match kind {
            ErrorKind::Disconnected => Some(Box::new(Disconnect)),
            ErrorKind::Unavailable => Some(Box::new(Unavailable::new())),
            _ => None,
        };
        Self(Box::new(Details { kind, message: message.to_string(), source }))
    }

    pub(crate) fn invalid_reply(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidReply, message)
    }

    pub(crate) fn disconnected() -> Self {
        Self::new(ErrorKind::Disconnected, "the client has left or does not read")
    }

    /// Unlike a request's own client that leaves, this is logged: it may have ended a loop over other clients.
    #[cfg(feature = "websocket")]
    pub(crate) fn undelivered(id: server::ConnectionId) -> Self {
        Self::new(ErrorKind::Disconnected, format_args!("connection {id} has left or does not read"))
            .caused_by(Undelivered)
    }

    /// An error that, returned from a handler, answers 400 with `message`.
    pub fn bad_request(message: impl fmt::Display) -> Self {
        Self::with_status(400, message)
    }

    /// An error that, returned from a handler, answers with `status`, from 400 to 599, and `message`.
    #[doc(alias = "HttpException", alias = "abort")]
    pub fn with_status(status: u16, message: impl fmt::Display) -> Self {
        let (400..600, Ok(code)) = (status, StatusCode::from_u16(status)) else {
            return Self::invalid_reply(format_args!(
                "the status of an error must be in 400..=599: {status} {message}"
            ));
        };
        let mut error = Self::new(if status == 400 { ErrorKind::BadRequest } else { ErrorKind::Status }, message);
        error.0.source = Some(Box::new(Shown { status: code, message: error.0.message.clone(), cause: None }));
        error
    }

    /// Adds the cause of an error with a status. The log and the error hook see it, and the client does not.
    #[must_use]
    pub fn caused_by(mut self, cause: impl Into<BoxError>) -> Self {
        match self.0.source.as_mut().and_then(|source| source.downcast_mut::<Shown>()) {
            Some(shown) => shown.cause = Some(cause.into()),
            None => self.0.source = Some(cause.into()),
        }
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

/// Marks an error whose status and message are meant for the client.
#[derive(Debug)]
pub(crate) struct Shown {
    pub status: StatusCode,
    pub message: String,
    cause: Option<BoxError>,
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "status {}", self.status.as_u16())
    }
}

impl StdError for Shown {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.cause.as_deref()?)
    }
}

/// Marks an error that says only that a client has left.
#[derive(Debug)]
struct Disconnect;

impl fmt::Display for Disconnect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("disconnected")
    }
}

impl StdError for Disconnect {}

/// Marks an error that says that a WebSocket connection is gone.
#[cfg(feature = "websocket")]
#[derive(Debug)]
struct Undelivered;

#[cfg(feature = "websocket")]
impl fmt::Display for Undelivered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`push_all` passes over such connections")
    }
}

#[cfg(feature = "websocket")]
impl StdError for Undelivered {}

#[cfg(feature = "websocket")]
pub(crate) fn is_undelivered(error: &BoxError) -> bool {
    chain(error).any(<dyn StdError>::is::<Undelivered>)
}

/// `error`, and then its sources.
pub(crate) fn chain(error: &BoxError) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    std::iter::successors(Some(&**error as &(dyn StdError + 'static)), |error| (*error).source())
}

pub(crate) fn is_disconnect(error: &BoxError) -> bool {
    chain(error).any(<dyn StdError>::is::<Disconnect>)
}

/// The kind of `error`, if it is one of this crate's.
pub(crate) fn kind_of(error: &BoxError) -> Option<ErrorKind> {
    error.downcast_ref::<Error>().map(Error::kind)
}

impl From<server::Error> for Error {
    fn from(error: server::Error) -> Self {
        match error.kind() {
            server::ErrorKind::Start => Self::new(ErrorKind::Start, error),
            server::ErrorKind::Canceled => Self::new(ErrorKind::Canceled, error),
            server::ErrorKind::TaskFailed => Self::new(ErrorKind::Server, "a task failed").caused_by(error),
            _ if Unavailable::is_in(&error) => Self::new(ErrorKind::Unavailable, error),
            _ => Self::new(ErrorKind::Server, error),
        }
    }
}

impl From<may_swoole_runtime::Error> for Error {
    fn from(error: may_swoole_runtime::Error) -> Self {
        Self::new(if Unavailable::is_in(&error) { ErrorKind::Unavailable } else { ErrorKind::Canceled }, error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

// `main` prints a returned error with `Debug`, and that should be the same clear line.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}
