//! The application's side: its callbacks, and a connection as they see it.

use std::fmt;
use std::sync::Arc;

use may_swoole_server::host::CallbackName;

use crate::{BoxError, ConnectionId, HandlerResult, Message, Request, Response, Result, ServerHandle};

type Handshake<T> = Box<dyn Fn(&Request, &Response) -> std::result::Result<T, BoxError> + Send + Sync>;
type Callback<T, Input> = Box<dyn Fn(&Connection<T>, Input) -> HandlerResult + Send + Sync>;

/// The callbacks of one WebSocket route, for [`Router::websocket`](crate::Router::websocket). Each of its connections
/// has a `T`.
///
/// Each call is a new coroutine. An error or a panic in `on_open` or `on_message` is logged, and closes that connection
/// with code 1011.
#[must_use = "a WebSocket does nothing until it is given to a router"]
pub struct WebSocket<T = ()> {
    pub(crate) handshake: Handshake<T>,
    /// The handshake callback answers for the origin, so the server does not check it.
    pub(crate) checks_origin: bool,
    open: Callback<T, Request>,
    message: Callback<T, Message>,
    close: Callback<T, ()>,
}

impl WebSocket {
    /// A route whose connections have no value.
    pub fn new() -> Self {
        Self::on_handshake(|_, _| Ok(()))
    }
}

impl Default for WebSocket {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Send + Sync + 'static> WebSocket<T> {
    /// A route that runs `f` before each upgrade, inside the route's middleware.
    ///
    /// What `f` returns is the connection's value, and an error refuses the client as a handler's would. Headers and
    /// cookies that it sets on the response go out with the upgrade.
    pub fn on_handshake(
        f: impl Fn(&Request, &Response) -> std::result::Result<T, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            handshake: Box::new(f),
            checks_origin: false,
            open: Box::new(|_, _| Ok(())),
            message: Box::new(|_, _| Ok(())),
            close: Box::new(|_, ()| Ok(())),
        }
    }

    /// Runs for each new connection, with its handshake request. Messages may arrive while it is suspended.
    #[track_caller]
    pub fn on_open(self, f: impl Fn(&Connection<T>, Request) -> HandlerResult + Send + Sync + 'static) -> Self {
        Self { open: named("on_open", f), ..self }
    }

    /// Runs for each message. Calls start in the order sent, and overlap if they suspend.
    #[track_caller]
    pub fn on_message(self, f: impl Fn(&Connection<T>, Message) -> HandlerResult + Send + Sync + 'static) -> Self {
        Self { message: named("on_message", f), ..self }
    }

    /// Runs once for each connection that was opened, however it ended.
    #[track_caller]
    pub fn on_close(self, f: impl Fn(&Connection<T>) -> HandlerResult + Send + Sync + 'static) -> Self {
        Self { close: named("on_close", move |connection, ()| f(connection)), ..self }
    }
}

/// Lets a warning about the callback's coroutine name the application's line.
#[track_caller]
fn named<T, Input>(
    name: &str,
    callback: impl Fn(&Connection<T>, Input) -> HandlerResult + Send + Sync + 'static,
) -> Callback<T, Input> {
    let name = CallbackName::new(name);
    Box::new(move |connection, input| {
        name.apply();
        callback(connection, input)
    })
}

/// One WebSocket connection, with the value that its handshake returned. Clones are cheap, and work from any thread.
pub struct Connection<T = ()> {
    pub(super) server: ServerHandle,
    pub(super) id: ConnectionId,
    pub(super) value: Arc<T>,
}

impl<T> Connection<T> {
    /// Its name on any worker: Swoole's `fd`.
    pub fn id(&self) -> ConnectionId {
        self.id
    }

    /// What the handshake returned. Callbacks may overlap, so a part that changes goes into a `Mutex` or an atomic.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// The server, which reaches the other connections.
    pub fn server(&self) -> &ServerHandle {
        &self.server
    }

    /// [`ServerHandle::push`] for this connection.
    pub fn push(&self, message: impl Into<Message>) -> Result<()> {
        self.server.push(self.id, message)
    }

    /// [`ServerHandle::disconnect`] for this connection.
    pub fn disconnect(&self, code: u16, reason: &str) -> Result<()> {
        self.server.disconnect(self.id, code, reason)
    }

    /// [`ServerHandle::join`] for this connection.
    pub fn join(&self, room: &str) -> Result<()> {
        self.server.join(self.id, room)
    }

    /// [`ServerHandle::leave`] for this connection.
    pub fn leave(&self, room: &str) {
        self.server.leave(self.id, room);
    }

    /// [`ServerHandle::rooms`] for this connection.
    pub fn rooms(&self) -> Vec<String> {
        self.server.rooms(self.id)
    }
}

impl<T> Clone for Connection<T> {
    fn clone(&self) -> Self {
        Self { server: self.server.clone(), id: self.id, value: self.value.clone() }
    }
}

impl<T> fmt::Debug for Connection<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("id", &self.id).finish_non_exhaustive()
    }
}

/// A route's callbacks for one connection, whatever the type of its value.
pub(super) trait Callbacks: Send + Sync {
    fn open(&self, request: Request) -> HandlerResult;
    fn message(&self, message: Message) -> HandlerResult;
    fn close(&self) -> HandlerResult;
}

impl<T: Send + Sync> Callbacks for (Arc<WebSocket<T>>, Connection<T>) {
    fn open(&self, request: Request) -> HandlerResult {
        (self.0.open)(&self.1, request)
    }

    fn message(&self, message: Message) -> HandlerResult {
        (self.0.message)(&self.1, message)
    }

    fn close(&self) -> HandlerResult {
        (self.0.close)(&self.1, ())
    }
}
