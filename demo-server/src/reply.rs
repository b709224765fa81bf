//! What a handler returns, whichever engine sends it.

use std::fmt::Display;

use bytes::Bytes;
use http::StatusCode;
use may_swoole::pool;
use serde::Serialize;

pub struct Reply {
    pub status: StatusCode,
    /// Whole lines that last for ever, as may_minihttp needs them.
    pub headers: &'static [&'static str],
    pub body: Bytes,
}

pub const TEXT: &[&str] = &["Content-Type: text/plain; charset=utf-8"];

impl Reply {
    pub fn new(headers: &'static [&'static str], body: impl Into<Bytes>) -> Self {
        Self { status: StatusCode::OK, headers, body: body.into() }
    }

    pub fn text(body: impl Into<Bytes>) -> Self {
        Self::new(TEXT, body)
    }

    pub fn json(value: &impl Serialize) -> Result<Self, Failure> {
        Ok(Self::new(&["Content-Type: application/json"], pool::json_encode(value).map_err(Failure::internal)?))
    }
}

pub struct Failure {
    pub status: StatusCode,
    /// The client sees it only when the fault is its own.
    pub cause: String,
}

impl Failure {
    pub fn new(status: StatusCode, cause: impl Display) -> Self {
        Self { status, cause: cause.to_string() }
    }

    pub fn bad_request(cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn no_such_user() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no such user")
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, cause)
    }
}

impl From<pool::Error> for Failure {
    fn from(error: pool::Error) -> Self {
        if error.is_unavailable() { Self::new(StatusCode::SERVICE_UNAVAILABLE, error) } else { Self::internal(error) }
    }
}

impl From<Failure> for Reply {
    fn from(Failure { status, cause }: Failure) -> Self {
        let shown = if status.is_client_error() { &cause } else { status.canonical_reason().unwrap_or_default() };
        Self { status, ..Self::text(format!("{shown}\n")) }
    }
}
