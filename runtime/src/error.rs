use std::{any::Any, fmt, io, sync::Arc};

/// The result of a runtime call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a runtime call failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: Option<Arc<String>>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The coroutine was canceled.
    Canceled,
    /// The wait ran out of time.
    TimedOut,
    /// The channel is closed.
    Closed,
    /// The channel has no room, and the call does not wait.
    Full,
    /// The coroutine or blocking call panicked.
    Panicked,
    /// All coroutines of a [`run`](crate::run) waited on each other.
    Deadlock,
    /// `max_coroutine` is reached, or the system has no room for another stack or event loop.
    Limit,
    /// The call is not allowed here, or not with these arguments.
    Misuse,
}

/// The payload with which [`cancel_unwind`](crate::cancel_unwind) unwinds a coroutine.
#[derive(Debug)]
#[non_exhaustive]
pub struct Canceled;

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: Some(Arc::new(message.to_string())) }
    }

    pub(crate) fn misuse(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Misuse, message)
    }

    #[cold]
    pub(crate) fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        if payload.is::<Canceled>() {
            return ErrorKind::Canceled.into();
        }
        panic_message(&*payload)
            .map_or(ErrorKind::Panicked.into(), |text| Self::new(ErrorKind::Panicked, format_args!("panicked: {text}")))
    }
}

/// The text that was given to `panic!`.
pub fn panic_message(payload: &(dyn Any + Send)) -> Option<&str> {
    payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied())
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self { kind, message: None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (&self.message, self.kind) {
            (Some(message), _) => message,
            (None, ErrorKind::Canceled) => "the coroutine was canceled",
            (None, ErrorKind::TimedOut) => "the wait timed out",
            (None, ErrorKind::Closed) => "the channel is closed",
            (None, ErrorKind::Full) => "the channel is full",
            (None, ErrorKind::Panicked) => "panicked",
            (None, ErrorKind::Deadlock) => "all coroutines wait on each other",
            (None, ErrorKind::Limit) => "too many coroutines",
            (None, ErrorKind::Misuse) => "the call is not allowed here",
        })
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        (self.kind == ErrorKind::Limit).then_some(crate::Unavailable::bare())
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            ErrorKind::TimedOut => io::ErrorKind::TimedOut,
            ErrorKind::Closed => io::ErrorKind::BrokenPipe,
            ErrorKind::Deadlock => io::ErrorKind::Deadlock,
            // A cancel is not `Interrupted`, which `read_exact` and `write_all` would retry.
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
