//! The replies to a handler that fails.

use http::StatusCode;

use super::body::{Reply, text_reply};
use crate::error::{kind_of, log_failure};
use crate::{BoxError, ErrorKind};

/// The reply to a handler's error. Only a complaint about the client's own input is shown.
pub(crate) fn failure_reply(subject: impl std::fmt::Display, error: &BoxError) -> Reply {
    if kind_of(error) == Some(ErrorKind::BadRequest) {
        return text_reply(StatusCode::BAD_REQUEST, error);
    }
    log_failure(subject, error);
    internal_error()
}

pub(crate) fn internal_error() -> Reply {
    text_reply(StatusCode::INTERNAL_SERVER_ERROR, "Internal Server Error")
}
