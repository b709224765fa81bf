use std::fmt;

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
    /// A status, header, cookie or JSON value cannot be sent.
    InvalidReply,
    /// The response has ended, or its headers have already gone out.
    AlreadySent,
    /// The client has left or does not read. A handler that returns this error is not logged.
    Disconnected,
    /// A file could not be read or written.
    File,
    /// The coroutine's wait was canceled, or ran into a `co::timeout`.
    Canceled,
}

/// A failure of the server, a request or a response. It prints as one line that includes its cause.
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    pub(crate) fn invalid_reply(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidReply, message)
    }

    pub(crate) fn disconnected() -> Self {
        Self::new(ErrorKind::Disconnected, "the client has left or does not read")
    }

    /// An error that, returned from a handler, answers 400 with `message` as plain text.
    pub fn bad_request(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::BadRequest, message)
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

/// The kind of `error`, if it is one of this crate's.
pub(crate) fn kind_of(error: &BoxError) -> Option<ErrorKind> {
    error.downcast_ref::<Error>().map(Error::kind)
}

/// Logs `error` with its causes. A client that leaves is no fault.
pub(crate) fn log_failure(subject: impl fmt::Display, error: &BoxError) {
    if kind_of(error) != Some(ErrorKind::Disconnected) {
        server::host::log_failure(subject, error);
    }
}

impl From<server::Error> for Error {
    fn from(error: server::Error) -> Self {
        match error.kind() {
            server::ErrorKind::Start => Self::new(ErrorKind::Start, error),
            _ => Self::new(ErrorKind::Canceled, error),
        }
    }
}

impl From<may_swoole_runtime::Error> for Error {
    fn from(error: may_swoole_runtime::Error) -> Self {
        Self::new(ErrorKind::Canceled, error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

// `main` prints a returned error with `Debug`, and that should be the same clear line.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
