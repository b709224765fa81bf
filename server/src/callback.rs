//! Runs the application's code, so that neither its errors nor its panics reach the server.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use may_swoole_runtime::{self as co, Canceled, host};

use crate::{BoxError, Error, ErrorKind, HandlerResult};

/// Runs `callback`, and turns a panic into an error.
pub fn catch<T>(callback: impl FnOnce() -> Result<T, BoxError>) -> Result<T, BoxError> {
    catch_unwind(AssertUnwindSafe(callback)).unwrap_or_else(|panic| {
        if panic.is::<Canceled>() {
            return Err(Error::new(ErrorKind::Canceled, "it was canceled").into());
        }
        Err(format!("panicked: {}", host::panic_message(&*panic).unwrap_or("no message")).into())
    })
}

/// Runs a callback whose failure has nowhere to go but the log.
pub fn run_logged(name: &str, callback: impl FnOnce() -> HandlerResult) {
    if let Err(error) = catch(callback) {
        log_failure(name, &error);
    }
}

/// Runs a start callback in a coroutine of its own, and waits for it and its defers.
pub(crate) fn run_at_start(name: &str, callback: impl FnOnce() -> HandlerResult + Send + 'static) -> crate::Result<()> {
    co::go(|| catch(callback))?.join()?.map_err(|error| Error::start(format_args!("{name}: {}", with_causes(&error))))
}

/// Runs a stop callback in a coroutine of its own, and waits for it and its defers.
pub(crate) fn run_at_stop(name: &'static str, callback: impl FnOnce() -> HandlerResult + Send + 'static) {
    if let Err(error) = co::go(move || run_logged(name, callback)).and_then(co::JoinHandle::join) {
        log_failure(name, &error.into());
    }
}

/// Logs `error` with its causes.
pub fn log_failure(subject: impl fmt::Display, error: &BoxError) {
    host::warn(format_args!("{subject} failed: {}", with_causes(error)));
}

fn with_causes(error: &BoxError) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.fold(error.to_string(), |line, cause| format!("{line}: {cause}"))
}
