use std::time::Duration;

use super::Server;
use crate::{BoxError, ConnectionId, Error, HandlerResult, Message, Request, ServerHandle, WebSocket};

/// # WebSocket
///
/// Setting any of these callbacks makes the server accept WebSocket connections on every path that has no
/// [WebSocket route](crate::Router::websocket). Each call is a new coroutine. An error or a panic in `on_open` or
/// `on_message` is logged, and closes that connection with code 1011.
impl Server {
    /// Decides whether a client may connect; `false` answers 403.
    ///
    /// It replaces the server's own check of `Origin`, so check that here if cookies identify your users.
    pub fn on_handshake(mut self, f: impl Fn(&Request) -> Result<bool, BoxError> + Send + Sync + 'static) -> Self {
        let websocket = self.websocket();
        websocket.checks_origin = true;
        websocket.handshake =
            Box::new(
                move |request, _| if f(request)? { Ok(()) } else { Err(Error::with_status(403, "Forbidden").into()) },
            );
        self
    }

    /// Runs for each new connection, with its handshake request. Messages may arrive while it is suspended.
    #[track_caller]
    pub fn on_open(
        mut self,
        f: impl Fn(&ServerHandle, ConnectionId, Request) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        let websocket = std::mem::take(self.websocket());
        *self.websocket() =
            websocket.on_open(move |connection, request| f(connection.server(), connection.id(), request));
        self
    }

    /// Runs for each message. Calls start in the order sent, and overlap if they suspend.
    #[track_caller]
    pub fn on_message(
        mut self,
        f: impl Fn(&ServerHandle, ConnectionId, Message) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        let websocket = std::mem::take(self.websocket());
        *self.websocket() =
            websocket.on_message(move |connection, message| f(connection.server(), connection.id(), message));
        self
    }

    /// Runs once for each connection that was opened, however it ended.
    #[track_caller]
    pub fn on_close(
        mut self,
        f: impl Fn(&ServerHandle, ConnectionId) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        let websocket = std::mem::take(self.websocket());
        *self.websocket() = websocket.on_close(move |connection| f(connection.server(), connection.id()));
        self
    }

    /// The subprotocols that the server speaks. A client gets the first of its own that is among them.
    pub fn websocket_subprotocols(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings.plan.websocket_policy.protocols = names.into_iter().map(Into::into).collect();
        self
    }

    /// The other sites, such as `"https://app.example.com"`, whose pages may connect with a user's cookies.
    ///
    /// `"*"` allows all. By default only pages from the server's own host name may.
    pub fn websocket_origins(mut self, origins: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings.plan.websocket_policy.origins = origins.into_iter().map(Into::into).collect();
        self
    }

    /// How much may wait to be sent to one client before `push` suspends. The default is 2 MiB.
    #[doc(alias = "socket_buffer_size")]
    pub fn push_buffer_size(mut self, bytes: usize) -> Self {
        self.settings.push_buffer_size = bytes;
        self
    }

    /// A client whose buffer is full is dropped once it has read nothing for this long. The default is 5 s.
    pub fn push_timeout(mut self, time: Duration) -> Self {
        self.settings.push_timeout = time;
        self
    }

    fn websocket(&mut self) -> &mut WebSocket {
        self.settings.plan.websocket.get_or_insert_default()
    }
}
