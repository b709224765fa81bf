use std::fmt;

/// Any error at all, so that `?` works on everything inside a callback.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What a handler or a callback returns.
pub type HandlerResult = std::result::Result<(), BoxError>;

/// The result of a call to the server.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, for code that must tell failures apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The server could not start: a setting, an address or a start callback is at fault.
    Start,
    /// The coroutine's wait was canceled, or ran into a `co::timeout`.
    Canceled,
}

/// A failure of the server. It prints as one line that includes its cause.
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    #[doc(hidden)]
    pub fn start(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Start, message)
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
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
