//! The one error type of the pool.

use std::{fmt, sync::Arc};

use may_swoole_runtime as co;

/// A `Result` whose error is the pool's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error, as a [`Manager`](crate::Manager) or a credentials callback returns it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, in the terms that decide what a caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The URL or a setting is wrong, or there is no default pool.
    Config,
    /// The call was wrong, such as a missing parameter. Nothing was sent.
    Usage,
    /// No connection could be opened.
    Unreachable,
    /// The server refused the login or a set-up statement. [`Error::code`] has its reason.
    Refused,
    /// No connection became free in time.
    AcquireTimeout,
    /// Too many callers are already waiting for a connection, or the runtime is at one of its limits.
    Overloaded,
    /// Every connection is held by a caller that is itself waiting for this acquire.
    WouldDeadlock,
    /// The pool is closed.
    Closed,
    /// The server rejected the statement; [`Error::code`] has its reason. As with any client, DDL has by then
    /// committed the open transaction, and a procedure keeps what it did before the error.
    Server,
    /// The statement ran out of time and is being stopped. It has committed nothing.
    QueryTimeout,
    /// The coroutine was cancelled. The statement has committed nothing.
    Canceled,
    /// The connection broke, or its reply was malformed. The statement has committed nothing.
    ConnectionLost,
    /// A write or a `COMMIT` was sent and its reply never came. It may or may not have been applied.
    OutcomeUnknown,
    /// The server has already ended this transaction. [`Error::code`] is that of the cause.
    TransactionEnded,
    /// The statement succeeded, but a row does not fit the type that was asked for.
    Row,
    /// A coroutine that the caller waited for has panicked.
    Panicked,
    /// Another call of the runtime failed, such as a wait on a closed channel. The source is its `co::Error`.
    Runtime,
}

/// An error of the pool or of a statement. It prints as one line, which never holds the pool's password.
///
/// The error of a manager or of a socket that caused it is in the chain of its `source()`.
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    /// The kind of the first error in a chain of [`Error::explain`] calls.
    root_kind: ErrorKind,
    message: String,
    code: Option<u16>,
    sql_state: Option<String>,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
    /// Stands before `cause` in the chain of sources if the error [is unavailable](Error::is_unavailable).
    mark: co::Unavailable,
}

/// For clients that are built on the pool.
#[doc(hidden)]
impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Arc::new(Details {
            kind,
            root_kind: kind,
            message,
            code: None,
            sql_state: None,
            cause: None,
            mark: co::Unavailable::new(),
        }))
    }

    pub fn server(kind: ErrorKind, code: u16, sql_state: Option<String>, text: &str) -> Self {
        let message = format!("server error {code}: {}", text.replace(char::is_control, " "));
        let details = Arc::unwrap_or_clone(Self::new(kind, message).0);
        Self(Arc::new(Details { code: Some(code), sql_state, ..details }))
    }

    /// Gives `kind` to someone else's error. One of ours passes through.
    pub fn foreign(kind: ErrorKind, error: BoxError) -> Self {
        error.downcast::<Self>().map_or_else(|error| Self::new(kind, error.to_string()).caused_by(error), |ours| *ours)
    }

    /// Keeps `cause` for `source()`.
    pub fn caused_by(mut self, cause: impl Into<BoxError>) -> Self {
        let (details, cause) = (Arc::make_mut(&mut self.0), Arc::from(cause.into()));
        (details.mark, details.cause) = (co::Unavailable::caused_by(Arc::clone(&cause)), Some(cause));
        self
    }

    /// This error as the cause of another.
    pub fn explain(mut self, kind: ErrorKind, consequence: impl fmt::Display) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.kind = kind;
        details.message = format!("{consequence}: {}", details.message);
        self
    }

    /// This error, with the text of another that happened beside it.
    pub fn and(mut self, other: Self) -> Self {
        Arc::make_mut(&mut self.0).message += &format!("; {other}");
        self
    }

    /// Why a wait failed, where running out of time means `timed_out`.
    pub fn from_wait(error: co::Error, timed_out: impl FnOnce() -> Self) -> Self {
        match error.kind() {
            co::ErrorKind::TimedOut => timed_out(),
            co::ErrorKind::Canceled => Self::new(ErrorKind::Canceled, "the coroutine was cancelled"),
            co::ErrorKind::Limit => Self::foreign(ErrorKind::Overloaded, error.into()),
            co::ErrorKind::Panicked => Self::foreign(ErrorKind::Panicked, error.into()),
            co::ErrorKind::Misuse => Self::foreign(ErrorKind::Usage, error.into()),
            _ => Self::foreign(ErrorKind::Runtime, error.into()),
        }
    }
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The server's error number, such as 1062 for a duplicate key.
    pub fn code(&self) -> Option<u16> {
        self.0.code
    }

    /// The server's five-character SQLSTATE, which PDO calls the error code.
    pub fn sql_state(&self) -> Option<&str> {
        self.0.sql_state.as_deref()
    }

    /// Whether the server rolled the transaction back to break a deadlock, so that running it again is safe.
    pub fn is_deadlock(&self) -> bool {
        self.sql_state() == Some("40001")
    }

    /// Whether the cause is a database that is down, slow or busy, and not the request: a 503 rather than a 500.
    pub fn is_unavailable(&self) -> bool {
        use ErrorKind::*;
        matches!(
            self.0.root_kind,
            Unreachable | Refused | AcquireTimeout | Overloaded | Closed | QueryTimeout | ConnectionLost
        ) || matches!(self.kind(), Unreachable | Refused)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        if self.is_unavailable() { Some(&self.0.mark) } else { Some(self.0.cause.as_deref()?) }
    }
}

/// Lets `?` pass a failed `co::sleep` or channel wait out of a function that returns the pool's [`Result`].
impl From<co::Error> for Error {
    fn from(error: co::Error) -> Self {
        Self::from_wait(error, || Self::new(ErrorKind::Canceled, "the coroutine ran out of time"))
    }
}
