//! Swoole's WebSocket server, over tungstenite. The calls that push to a connection are in `handle`.

mod handshake;
mod session;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use handshake::{handshake, is_handshake};
pub(crate) use session::Session;

use crate::{BoxError, ConnectionId, HandlerResult, Message, Request, ServerHandle};

type HandshakeCallback = Arc<dyn Fn(&Request) -> Result<bool, BoxError> + Send + Sync>;
type Callback<T> = Arc<dyn Fn(&ServerHandle, ConnectionId, T) -> HandlerResult + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Config {
    /// Whether any callback was set. Until then a handshake is an ordinary request.
    pub enabled: bool,
    pub buffer_size: usize,
    pub push_timeout: Duration,
    pub protocols: Vec<String>,
    pub handshake: HandshakeCallback,
    pub open: Callback<Request>,
    pub message: Callback<Message>,
    pub close: Callback<()>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            enabled: false,
            buffer_size: 2 << 20,
            push_timeout: Duration::from_secs(5),
            protocols: Vec::new(),
            handshake: Arc::new(|_| Ok(true)),
            open: Arc::new(|_, _, _| Ok(())),
            message: Arc::new(|_, _, _| Ok(())),
            close: Arc::new(|_, _, ()| Ok(())),
        }
    }
}

/// What the WebSocket connections of one port share.
pub(crate) struct Endpoint {
    pub config: Config,
    pub max_message_size: usize,
    pub idle_timeout: Option<Duration>,
}
