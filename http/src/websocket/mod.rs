//! Swoole's WebSocket server. The calls that push to a connection are in `handle`.
//!
//! Tungstenite checks the handshake and codes the frames' headers. Its stream is not used: that copies every message
//! into buffers of each connection's own, which never shrink and which no budget can see.

mod handshake;
mod reader;
mod route;
mod session;
mod writer;

use std::time::Duration;

pub(crate) use handshake::{Accept, Policy, is_handshake};
pub use route::{Connection, WebSocket};
pub(crate) use session::Session;
pub(crate) use writer::WriteTurns;

/// The settings of one port's WebSocket connections.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub buffer_size: usize,
    pub push_timeout: Duration,
    pub max_message_size: usize,
    /// How long a message may take from its first byte to its last.
    pub message_timeout: Duration,
    pub idle_timeout: Option<Duration>,
}
