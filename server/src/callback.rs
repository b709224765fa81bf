//! Runs the application's code, so that neither its errors nor its panics reach the server.

use std::fmt;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};

use may_swoole_runtime::{self as co, Canceled, host};

use crate::error::with_causes;
use crate::{BoxError, Error, ErrorKind, HandlerResult};

/// What warnings call a coroutine that runs one of the application's callbacks.
#[derive(Clone, Copy)]
pub struct CallbackName(host::Label);

impl CallbackName {
    /// `name`, and the line of the application that is setting the callback.
    #[track_caller]
    pub fn new(name: &str) -> Self {
        Self(host::Label::new(format_args!("{name} at {}", Location::caller())))
    }

    /// Gives the calling coroutine this name.
    #[inline]
    pub fn apply(self) {
        host::name_coroutine(self.0);
    }
}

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
pub fn run_logged(name: impl fmt::Display, callback: impl FnOnce() -> HandlerResult) {
    if let Err(error) = catch(callback) {
        log_failure(name, &error);
    }
}

/// Runs `callback` in a coroutine of its own, and waits for it and its defers.
pub(crate) fn run_apart(callback: impl FnOnce() -> HandlerResult + Send + 'static) -> HandlerResult {
    co::go(|| catch(callback))?.join()?
}

/// Like [`run_apart`], for a callback whose failure fails the start.
pub(crate) fn run_at_start(name: &str, callback: impl FnOnce() -> HandlerResult + Send + 'static) -> crate::Result<()> {
    run_apart(callback).map_err(|error| Error::start(format_args!("{name}: {}", with_causes(&*error))))
}

/// Like [`run_apart`], for a callback whose failure has nowhere to go but the log.
pub(crate) fn run_apart_logged(name: &str, callback: impl FnOnce() -> HandlerResult + Send + 'static) {
    if let Err(error) = run_apart(callback) {
        log_failure(name, &error);
    }
}

/// Logs `error` with its causes.
pub fn log_failure(subject: impl fmt::Display, error: &BoxError) {
    host::warn(format_args!("{subject} failed: {}", with_causes(&**error)));
}

/// Clears this thread's timers and unwinds its other coroutines, so that their defers run.
pub(crate) fn end_other_coroutines() {
    co::Timer::clear_all();
    for id in co::list() {
        co::cancel_unwind(id);
    }
}
