//! Our failures, carried inside the `redis` crate's error so that its methods can return them.

use std::{error::Error, fmt, io, iter, sync::Arc};

use may_swoole_runtime::{self as co, Unavailable};
use redis::{ErrorKind, RedisError};

/// Why a call got no reply from Redis. After any of these but `OutcomeUnknown`, its commands have not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// No connection could be opened, or no server is ready to serve the key.
    Unreachable,
    /// The server refused the login or the database.
    Refused,
    /// Too many commands are waiting, or no connection became free in time.
    Busy,
    /// The handle is closed.
    Closed,
    /// The coroutine was cancelled, or its `co::timeout` ran out.
    Canceled,
    /// A borrowed connection broke, and with it went its watches, its open `MULTI` or its database.
    ConnectionLost,
    /// The command was sent and its reply never came. It may or may not have run, and it is not sent again.
    OutcomeUnknown,
}

/// Questions to ask of a [`RedisError`].
pub trait ErrorExt {
    /// Why no reply came. It is `None` for an error that Redis sent, a reply of the wrong type, or a wrong call.
    fn failure(&self) -> Option<Failure>;

    /// Whether the command may or may not have run.
    fn is_outcome_unknown(&self) -> bool {
        self.failure() == Some(Failure::OutcomeUnknown)
    }

    /// Whether the cause is a Redis that is down, slow or busy, and not the request: a 503 rather than a 500.
    fn is_unavailable(&self) -> bool;
}

impl ErrorExt for RedisError {
    fn failure(&self) -> Option<Failure> {
        find::<Details>(self).map(|details| details.failure)
    }

    fn is_unavailable(&self) -> bool {
        Unavailable::is_in(self)
    }
}

/// The first `T` among an error's sources.
pub(crate) fn find<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    iter::successors(Some(error), |&error| error.source()).find_map(|error| error.downcast_ref())
}

/// `RedisError` and `io::Error` hide the type of what they wrap and show only its source, so that is the details.
#[derive(Debug)]
struct Carrier(Details);

#[derive(Debug)]
struct Details {
    failure: Failure,
    source: Option<Unavailable>,
    message: String,
}

impl fmt::Display for Carrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl Error for Carrier {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.failure)
    }
}

impl Error for Details {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.as_ref().map(|source| source as _)
    }
}

impl Failure {
    fn build(self, kind: io::ErrorKind, message: String, source: Option<Unavailable>) -> RedisError {
        if self == Self::OutcomeUnknown {
            co::host::keep_value_past_timeout();
        }
        io::Error::new(kind, Carrier(Details { failure: self, source, message })).into()
    }

    pub(crate) fn error(self, message: impl fmt::Display) -> RedisError {
        self.build(io::ErrorKind::Other, message.to_string(), Some(Unavailable::new()))
    }

    /// An error for which the crate's `is_timeout` holds.
    pub(crate) fn timeout(self, message: impl fmt::Display) -> RedisError {
        self.build(io::ErrorKind::TimedOut, message.to_string(), Some(Unavailable::new()))
    }

    pub(crate) fn caused_by(self, message: impl fmt::Display, cause: impl Error + Send + Sync + 'static) -> RedisError {
        let message = format!("{message}: {cause}");
        self.build(io::ErrorKind::Other, message, Some(Unavailable::caused_by(Arc::new(cause))))
    }

    /// An error for which Redis is not to blame.
    pub(crate) fn by_caller(self, message: impl fmt::Display) -> RedisError {
        self.build(io::ErrorKind::Other, message.to_string(), None)
    }
}

/// Why a wait failed before anything was sent, where running out of time means `timed_out`.
pub(crate) fn unsent(error: co::Error, timed_out: impl FnOnce() -> RedisError) -> RedisError {
    match error.kind() {
        co::ErrorKind::TimedOut => timed_out(),
        co::ErrorKind::Canceled => Failure::Canceled.by_caller("the coroutine was cancelled, and nothing was sent"),
        _ => usage(error),
    }
}

pub(crate) fn usage(problem: impl fmt::Display) -> RedisError {
    (ErrorKind::Client, "nothing was sent to Redis", problem.to_string()).into()
}

pub(crate) fn config(problem: impl fmt::Display) -> RedisError {
    (ErrorKind::InvalidClientConfig, "the Redis settings are wrong", problem.to_string()).into()
}
