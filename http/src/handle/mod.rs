//! A running server as HTTP code sees it: the server's own handle, and the WebSocket connections.

#[cfg(feature = "websocket")]
pub(crate) mod message;
#[cfg(feature = "websocket")]
pub(crate) mod peer;
#[cfg(feature = "websocket")]
mod peers;
#[cfg(feature = "websocket")]
mod push;

use std::fmt;
use std::ops::Deref;

use may_swoole_server as server;
#[cfg(feature = "websocket")]
pub use message::Message;

/// A running server. Clones are cheap, and work from any thread.
///
/// It has every method of the [`server::ServerHandle`] that it dereferences to, and adds those of WebSocket.
#[derive(Clone)]
pub struct ServerHandle {
    server: server::ServerHandle,
    #[cfg(feature = "websocket")]
    pub(crate) peers: std::sync::Arc<peers::Peers>,
}

impl From<server::ServerHandle> for ServerHandle {
    fn from(server: server::ServerHandle) -> Self {
        Self {
            #[cfg(feature = "websocket")]
            peers: server.protocol_state(),
            server,
        }
    }
}

impl Deref for ServerHandle {
    type Target = server::ServerHandle;

    fn deref(&self) -> &server::ServerHandle {
        &self.server
    }
}

impl fmt::Debug for ServerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.server.fmt(f)
    }
}
