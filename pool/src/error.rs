//! The one error type of the pool.

use std::{fmt, sync::Arc};

use may_swoole_runtime as co;

use crate::RowError;

/// A `Result` whose error is the pool's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error, as a [`Manager`](crate::generic::Manager) or a credentials callback returns it.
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
    /// Too many callers are already waiting for a connection.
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
}

/// An error of the pool or of a statement. It prints as one line, which never holds the pool's password.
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
    foreign: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Arc::new(Details { kind, root_kind: kind, message, code: None, sql_state: None, foreign: None }))
    }

    pub(crate) fn server(kind: ErrorKind, code: u16, sql_state: Option<String>, text: &str) -> Self {
        let message = format!("server error {code}: {}", text.replace(char::is_control, " "));
        Self(Arc::new(Details { kind, root_kind: kind, message, code: Some(code), sql_state, foreign: None }))
    }

    /// Gives `kind` to someone else's error. One of ours passes through.
    pub(crate) fn foreign(kind: ErrorKind, error: BoxError) -> Self {
        error.downcast::<Self>().map_or_else(
            |error| {
                let mut wrapper = Self::new(kind, error.to_string());
                Arc::make_mut(&mut wrapper.0).foreign = Some(error.into());
                wrapper
            },
            |ours| *ours,
        )
    }

    /// This error as the cause of another.
    pub(crate) fn explain(mut self, kind: ErrorKind, consequence: impl fmt::Display) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.kind = kind;
        details.message = format!("{consequence}: {}", details.message);
        self
    }

    /// This error, with the text of another that happened beside it.
    pub(crate) fn and(mut self, other: Self) -> Self {
        Arc::make_mut(&mut self.0).message += &format!("; {other}");
        self
    }

    /// Why a wait failed, where running out of time means `timed_out`.
    pub(crate) fn from_wait(error: co::Error, timed_out: impl FnOnce() -> Self) -> Self {
        match error.kind() {
            co::ErrorKind::TimedOut => timed_out(),
            co::ErrorKind::Canceled => Self::new(ErrorKind::Canceled, "the coroutine was cancelled"),
            _ => Self::foreign(ErrorKind::Usage, error.into()),
        }
    }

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
        self.code() == Some(1213)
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
        // The foreign error's own text is already in the message.
        self.0.foreign.as_ref()?.source()
    }
}

impl From<RowError> for Error {
    fn from(error: RowError) -> Self {
        Self::foreign(ErrorKind::Row, error.into())
    }
}

/// Lets `?` pass a failed `co::sleep` or channel wait out of a function that returns the pool's [`Result`].
impl From<co::Error> for Error {
    fn from(error: co::Error) -> Self {
        Self::from_wait(error, || Self::new(ErrorKind::Canceled, "the coroutine ran out of time"))
    }
}
