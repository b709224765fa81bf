use std::fmt;

use may_swoole_runtime::Unavailable;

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
    /// The connection is closed, or its client does not read.
    Disconnected,
    /// The task queue or a `Table` has no room. An HTTP handler that returns this error answers 503.
    Full,
    /// The server is stopping, so the task was refused or did not finish. That is a 503 too.
    Stopping,
    /// The task returned an error or panicked. That error is this one's `source`.
    TaskFailed,
    /// The task had not finished when `task_wait_multi` ran out of time. It still runs.
    TimedOut,
    /// The call is not allowed here, or not with these arguments.
    Misuse,
}

/// A failure of the server.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    cause: Option<BoxError>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), cause: None }))
    }

    #[doc(hidden)]
    pub fn start(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Start, message)
    }

    pub(crate) fn misuse(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Misuse, message)
    }

    pub(crate) fn task_failed(name: &str, cause: BoxError) -> Self {
        let mut error = Self::new(ErrorKind::TaskFailed, format_args!("task {name} failed"));
        error.0.cause = Some(cause);
        error
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl From<may_swoole_runtime::Error> for Error {
    fn from(error: may_swoole_runtime::Error) -> Self {
        Self::new(ErrorKind::Canceled, error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

// `main` prints a returned error with `Debug`, and that should be one clear line.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_causes(self))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self.0.kind {
            ErrorKind::Full | ErrorKind::Stopping | ErrorKind::TimedOut => Some(Unavailable::bare()),
            _ => Some(self.0.cause.as_deref()?),
        }
    }
}

/// `error` and its sources, in one line.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    let causes = causes.filter(|cause| !cause.is::<Unavailable>()).map(ToString::to_string);
    // Many errors end with their cause's text already.
    causes.fold(error.to_string(), |line, cause| if line.ends_with(&cause) { line } else { format!("{line}: {cause}") })
}
