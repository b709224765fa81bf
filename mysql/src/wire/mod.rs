//! The conversation with a MySQL server. It is async, and knows nothing of coroutines or of the pool.

mod auth;
mod columns;
mod connection;
mod decoder;
mod execute;
mod framing;
mod login;
mod socket;
mod status;
#[cfg(test)]
mod tests;
mod text;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;

pub(crate) use connection::{Connection, MOST_PIPELINED_BYTES, Reply, RowSink};
pub(crate) use decoder::{Event, Outcome};
pub(crate) use execute::execute_len;
pub(crate) use login::{Login, log_in};
pub(crate) use socket::first_success;
pub(crate) use status::{Status, Traces, Wear};
pub(crate) use tls::Tls;

use crate::{BoxError, Error, ErrorKind};

fn lost(cause: impl Into<BoxError>) -> Error {
    Error::foreign(ErrorKind::ConnectionLost, cause.into()).explain(ErrorKind::ConnectionLost, "lost the connection")
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::ConnectionLost, format!("the server sent a malformed reply: {cause}"))
}
