//! Results that nobody waits for.

use crate::log;
use std::fmt::{self, Display};

/// What code may return when nobody takes its result: nothing, or a `Result` whose `Err` is then logged.
#[diagnostic::on_unimplemented(
    message = "nobody would see this `{Self}`",
    note = "return nothing (end the last line with `;`), or a `Result` whose error can be logged"
)]
pub trait Outcome {
    /// The failure, if this is one.
    fn failure(&self) -> Option<&dyn Display>;
}

impl Outcome for () {
    fn failure(&self) -> Option<&dyn Display> {
        None
    }
}

impl Outcome for ! {
    fn failure(&self) -> Option<&dyn Display> {
        match *self {}
    }
}

impl<T, E: Display> Outcome for Result<T, E> {
    fn failure(&self) -> Option<&dyn Display> {
        Some(self.as_ref().err()?)
    }
}

/// Logs `outcome` if it is a failure. `subject` says whose it is.
pub(crate) fn report(outcome: &impl Outcome, subject: fmt::Arguments<'_>) {
    if let Some(error) = outcome.failure() {
        log::warn(format_args!("{subject} failed: {error:#}"));
    }
}
