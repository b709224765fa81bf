//! What a handler returns, whichever engine sends it.

use bytes::Bytes;
use may_swoole::http::BoxError;
use may_swoole::pool;
use serde::Serialize;

/// The error decides its own status: see `may_swoole::http::Failure`.
pub type Outcome = Result<Reply, BoxError>;

pub const JSON: &str = "Content-Type: application/json";

pub struct Reply {
    /// A whole header line that lasts for ever, as may_minihttp needs it.
    pub type_line: &'static str,
    pub body: Bytes,
}

impl Reply {
    pub fn new(type_line: &'static str, body: impl Into<Bytes>) -> Self {
        Self { type_line, body: body.into() }
    }

    pub fn text(body: impl Into<Bytes>) -> Self {
        Self::new("Content-Type: text/plain; charset=utf-8", body)
    }

    pub fn json(value: &impl Serialize) -> Outcome {
        Ok(Self::new(JSON, pool::json_encode(value)?))
    }
}
