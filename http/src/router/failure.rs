//! What an error means to the client.

use std::error::Error as StdError;

use http::StatusCode;
use may_swoole_runtime::Unavailable;
use may_swoole_server::host::log_failure;

use crate::error::{Shown, chain};
use crate::{BoxError, Request};

/// Why a request failed, for [`Server::on_error`](crate::Server::on_error).
#[derive(Debug)]
pub struct Failure(pub(super) BoxError);

impl Failure {
    /// The status that the error calls for: 400 for bad input, 503 for something unavailable, its own, or else 500.
    pub fn status(&self) -> u16 {
        status_of(&self.0).as_u16()
    }

    /// What the client may be told. It never holds internals.
    pub fn message(&self) -> &str {
        meaning(&self.0).1
    }

    /// The error itself, which may hold internals.
    pub fn error(&self) -> &(dyn StdError + Send + Sync + 'static) {
        &*self.0
    }

    /// The first `T` among the error and its sources.
    pub fn find<T: StdError + 'static>(&self) -> Option<&T> {
        chain(&self.0).find_map(<dyn StdError>::downcast_ref)
    }
}

impl From<BoxError> for Failure {
    fn from(error: BoxError) -> Self {
        Self(error)
    }
}

/// The outermost error that has a meaning decides.
fn meaning(error: &BoxError) -> (StatusCode, &str) {
    let found = chain(error).find_map(|error| match error.downcast_ref::<Shown>() {
        Some(shown) => Some((shown.status, shown.message.as_str())),
        None => error.is::<Unavailable>().then_some((StatusCode::SERVICE_UNAVAILABLE, "Service Unavailable")),
    });
    found.unwrap_or((StatusCode::INTERNAL_SERVER_ERROR, "Internal Server Error"))
}

pub(super) fn status_of(error: &BoxError) -> StatusCode {
    meaning(error).0
}

pub(super) fn log(request: &Request, error: &BoxError) {
    log_failure(format_args!("{} {}", request.method(), request.path()), error);
}
