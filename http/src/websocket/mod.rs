//! Swoole's WebSocket server, over tungstenite.

mod handshake;
mod peers;
mod session;

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio_tungstenite::tungstenite;

pub(crate) use handshake::{handshake, is_handshake};
pub(crate) use peers::Peers;
pub(crate) use session::Session;

use crate::{BoxError, HandlerResult, Request, Server, ServerHandle};

/// Names a WebSocket connection on any worker: Swoole's `fd`. A server never reuses one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConnectionId(pub u64);

impl fmt::Display for ConnectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A whole WebSocket message: text if made from a string, binary if from bytes. Cloning it does not copy it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message(tungstenite::Message);

impl Message {
    /// The text, unless the message is binary.
    pub fn text(&self) -> Option<&str> {
        match &self.0 {
            tungstenite::Message::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The data of either kind of message.
    pub fn bytes(&self) -> Bytes {
        self.0.clone().into_data()
    }
}

macro_rules! message_from {
    ($($source:ty => $kind:ident),*) => {$(
        impl From<$source> for Message {
            fn from(data: $source) -> Self {
                Self(tungstenite::Message::$kind(data))
            }
        }
    )*};
}

message_from!(String => text, &str => text, Vec<u8> => binary, Bytes => binary);

type HandshakeCallback = Box<dyn Fn(&Request) -> Result<bool, BoxError> + Send + Sync>;
type Callback<T> = Box<dyn Fn(&ServerHandle, ConnectionId, T) -> HandlerResult + Send + Sync>;

pub(crate) struct Config {
    /// Whether any callback was set. Until then a handshake is an ordinary request.
    enabled: bool,
    pub buffer_size: usize,
    pub push_timeout: Duration,
    protocols: Vec<String>,
    handshake: HandshakeCallback,
    open: Callback<Request>,
    message: Callback<Message>,
    close: Callback<()>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            enabled: false,
            buffer_size: 2 << 20,
            push_timeout: Duration::from_secs(5),
            protocols: Vec::new(),
            handshake: Box::new(|_| Ok(true)),
            open: Box::new(|_, _, _| Ok(())),
            message: Box::new(|_, _, _| Ok(())),
            close: Box::new(|_, _, ()| Ok(())),
        }
    }
}

/// # WebSocket
///
/// Setting any of these callbacks makes the server accept WebSocket connections on every path. Each call is a new
/// coroutine. An error or a panic in `on_open` or `on_message` is logged, and closes that connection with code 1011.
impl Server {
    /// Decides whether a client may connect; `false` answers 403. Check `Origin` here if cookies identify your users.
    pub fn on_handshake(mut self, f: impl Fn(&Request) -> Result<bool, BoxError> + Send + Sync + 'static) -> Self {
        self.websocket().handshake = Box::new(f);
        self
    }

    /// Runs for each new connection, with its handshake request. Messages may arrive while it is suspended.
    pub fn on_open(
        mut self,
        f: impl Fn(&ServerHandle, ConnectionId, Request) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        self.websocket().open = Box::new(f);
        self
    }

    /// Runs for each message. Calls start in the order sent, and overlap if they suspend.
    pub fn on_message(
        mut self,
        f: impl Fn(&ServerHandle, ConnectionId, Message) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        self.websocket().message = Box::new(f);
        self
    }

    /// Runs once for each connection that was opened, however it ended.
    pub fn on_close(
        mut self,
        f: impl Fn(&ServerHandle, ConnectionId) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        self.websocket().close = Box::new(move |server, id, ()| f(server, id));
        self
    }

    /// The subprotocols that the server speaks. A client gets the first of its own that is among them.
    pub fn websocket_subprotocols(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings.websocket.protocols = names.into_iter().map(Into::into).collect();
        self
    }

    /// How much may wait to be sent to one client before `push` suspends. The default is 2 MiB.
    #[doc(alias = "socket_buffer_size")]
    pub fn push_buffer_size(mut self, bytes: usize) -> Self {
        self.settings.websocket.buffer_size = bytes;
        self
    }

    /// How long `push` waits for room before it drops the client. The default is 5 s.
    pub fn push_timeout(mut self, time: Duration) -> Self {
        self.settings.websocket.push_timeout = time;
        self
    }

    fn websocket(&mut self) -> &mut Config {
        self.settings.websocket.enabled = true;
        &mut self.settings.websocket
    }
}
