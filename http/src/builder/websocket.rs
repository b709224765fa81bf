use std::sync::Arc;
use std::time::Duration;

use super::Server;
use crate::websocket::Config;
use crate::{BoxError, ConnectionId, HandlerResult, Message, Request, ServerHandle};

/// # WebSocket
///
/// Setting any of these callbacks makes the server accept WebSocket connections on every path. Each call is a new
/// coroutine. An error or a panic in `on_open` or `on_message` is logged, and closes that connection with code 1011.
impl Server {
    /// Decides whether a client may connect; `false` answers 403. Check `Origin` here if cookies identify your users.
    pub fn on_handshake(mut self, f: impl Fn(&Request) -> Result<bool, BoxError> + Send + Sync + 'static) -> Self {
        self.websocket().handshake = Arc::new(f);
        self
    }

    /// Runs for each new connection, with its handshake request. Messages may arrive while it is suspended.
    pub fn on_open(
        mut self,
        f: impl Fn(&ServerHandle, ConnectionId, Request) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        self.websocket().open = Arc::new(f);
        self
    }

    /// Runs for each message. Calls start in the order sent, and overlap if they suspend.
    pub fn on_message(
        mut self,
        f: impl Fn(&ServerHandle, ConnectionId, Message) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        self.websocket().message = Arc::new(f);
        self
    }

    /// Runs once for each connection that was opened, however it ended.
    pub fn on_close(
        mut self,
        f: impl Fn(&ServerHandle, ConnectionId) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        self.websocket().close = Arc::new(move |server, id, ()| f(server, id));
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
