//! The errors of a statement that ran out of time or was cancelled.

use std::time::{Duration, Instant};

use may_swoole_runtime as co;

use crate::{Error, ErrorKind, Result};

pub(crate) fn query_timeout(waited: Duration) -> Error {
    Error::new(ErrorKind::QueryTimeout, format!("the statement timed out after {waited:.0?}"))
}

pub(crate) fn interrupted(error: co::Error, started: Instant) -> Error {
    Error::from_wait(error, || query_timeout(started.elapsed()))
}

/// Keeps a statement from being sent when the caller's time is up or it is cancelled. The wait would leave the outcome
/// unknown, or else find the reply there already and never notice.
pub(crate) fn check_interrupt() -> Result<()> {
    let too_late = || Error::new(ErrorKind::QueryTimeout, "the time ran out before the statement was sent");
    co::host::check_interrupt().map_err(|error| Error::from_wait(error, too_late))
}
