//! One open WebSocket connection: reads messages into coroutines, and writes what was pushed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use may_swoole_runtime::host;
use may_swoole_server::host::catch;
use tokio::io::AsyncWriteExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Error as SocketError};

use super::{Config, Endpoint};
use crate::error::{kind_of, log_failure};
use crate::handle::peers::{Peer, Queued};
use crate::{ConnectionId, HandlerResult, Message, Request, ServerHandle};

/// While this many callbacks of one connection are suspended, its further messages stay unread.
const MAX_RUNNING: usize = 32;
/// How long a client has to answer a close frame.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const READ_BUFFER: usize = 4096;

type Socket = WebSocketStream<TokioIo<Upgraded>>;

/// An accepted handshake, whose reply is on its way.
pub(crate) struct Session {
    pub upgrade: OnUpgrade,
    pub request: Request,
    pub endpoint: Arc<Endpoint>,
}

impl Session {
    pub async fn run(self) {
        let Ok(upgraded) = self.upgrade.await else { return };
        let server = self.request.server().clone();
        let endpoint = self.endpoint;
        let limit = Some(endpoint.max_message_size);
        let config =
            WebSocketConfig::default().read_buffer_size(READ_BUFFER).max_message_size(limit).max_frame_size(limit);
        let mut socket = Socket::from_raw_socket(TokioIo::new(upgraded), Role::Server, Some(config)).await;

        let id = server.next_connection_id();
        let (peer, queued) = server.peers.add(id, endpoint.config.buffer_size, endpoint.config.push_timeout);
        let open = Open { server, endpoint, id, peer };
        open.call("on_open", None, move |server, config| (config.open)(server, id, self.request));
        let ended_in_order = tokio::select! {
            ended = open.serve(&mut socket, queued) => ended.is_ok(),
            () = open.peer.evicted.notified() => false,
        };
        drop(open);
        if ended_in_order {
            _ = timeout(CLOSE_TIMEOUT, finish(&mut socket)).await;
        }
    }
}

/// Lets the close frames pass both ways, and then ends the stream.
async fn finish(socket: &mut Socket) {
    while let Some(Ok(_)) = socket.next().await {}
    _ = socket.get_mut().shutdown().await;
    // After a refused message the rest of it is still coming, and closing on it would reset the connection.
    _ = tokio::io::copy(socket.get_mut(), &mut tokio::io::sink()).await;
}

/// A connection from its open callback to its close callback.
struct Open {
    server: ServerHandle,
    endpoint: Arc<Endpoint>,
    id: ConnectionId,
    peer: Arc<Peer>,
}

impl Open {
    /// Returns when either side has sent its close frame.
    async fn serve(&self, socket: &mut Socket, mut queued: mpsc::UnboundedReceiver<Queued>) -> Result<(), SocketError> {
        let turns = Arc::new(Semaphore::new(MAX_RUNNING));
        let idle_timeout = self.endpoint.idle_timeout;
        let mut idle = std::pin::pin!(sleep(idle_timeout.unwrap_or_default()));
        let mut stopping = std::pin::pin!(async {
            self.server.stopping().await;
            // Callbacks that are running may still want to answer.
            turns.acquire_many(MAX_RUNNING as u32).await
        });
        loop {
            let is_open = !self.peer.room.is_closed();
            // Waits for a free turn without taking it, which would keep `stopping` from ever getting all.
            let receive = async {
                drop(turns.acquire().await);
                socket.next().await
            };
            tokio::select! {
                Some(first) = queued.recv() => {
                    if self.send(socket, first, &mut queued).await? {
                        return Ok(());
                    }
                }
                received = receive, if is_open => {
                    if let Some(timeout) = idle_timeout {
                        idle.as_mut().reset(host::later(Instant::now(), timeout).into());
                    }
                    match received.unwrap_or(Err(SocketError::ConnectionClosed)) {
                        Ok(tungstenite::Message::Close(_)) => return Ok(()),
                        // Sending the pong before reading on keeps pongs from piling up for a client that does not read.
                        Ok(tungstenite::Message::Ping(_)) => socket.flush().await?,
                        Ok(tungstenite::Message::Pong(_)) => {}
                        Ok(message) => self.deliver(Message(message), turns.clone().try_acquire_owned().ok()),
                        Err(SocketError::Capacity(_)) => self.peer.close(CloseCode::Size, "message too large"),
                        Err(SocketError::Utf8(_)) => self.peer.close(CloseCode::Invalid, "text is not UTF-8"),
                        Err(SocketError::Protocol(_)) => self.peer.close(CloseCode::Protocol, "protocol error"),
                        Err(error) => return Err(error),
                    }
                }
                () = &mut idle, if is_open && idle_timeout.is_some() => self.peer.close(CloseCode::Away, "idle"),
                _ = &mut stopping, if is_open => self.peer.close(CloseCode::Away, "server shutting down"),
            }
        }
    }

    /// Sends all that is queued, in few writes. Returns whether a close frame was among it.
    async fn send(
        &self,
        socket: &mut Socket,
        first: Queued,
        queued: &mut mpsc::UnboundedReceiver<Queued>,
    ) -> Result<bool, SocketError> {
        let mut is_closed = false;
        let waiting = queued.len();
        let rest = std::iter::from_fn(|| queued.try_recv().ok()).take(waiting);
        for Queued { message, cost } in std::iter::once(first).chain(rest) {
            is_closed = message.is_close();
            socket.feed(message).await?;
            self.peer.room.add_permits(cost);
            if is_closed {
                break;
            }
        }
        socket.flush().await?;
        Ok(is_closed)
    }

    fn deliver(&self, message: Message, turn: Option<OwnedSemaphorePermit>) {
        let id = self.id;
        self.call("on_message", turn, move |server, config| (config.message)(server, id, message));
    }

    /// Runs a callback in a new coroutine, which holds `turn` meanwhile.
    fn call(
        &self,
        name: &'static str,
        turn: Option<OwnedSemaphorePermit>,
        callback: impl FnOnce(&ServerHandle, &Config) -> HandlerResult + 'static,
    ) {
        let (server, endpoint, peer) = (self.server.clone(), self.endpoint.clone(), self.peer.clone());
        let started = host::go_root(move || {
            let _turn = turn;
            // A failed push to some other client is no reason to close this one.
            if let Err(error) = catch(|| callback(&server, &endpoint.config))
                && kind_of(&error) != Some(crate::ErrorKind::Disconnected)
            {
                log_failure(name, &error);
                peer.close(CloseCode::Error, "internal error");
            }
        });
        if started.is_err() {
            self.peer.close(CloseCode::Again, "server busy");
        }
    }
}

// In `Drop`, so that it also happens when a stopping server drops the connection.
impl Drop for Open {
    fn drop(&mut self) {
        let id = self.id;
        self.server.peers.remove(id);
        let (server, on_close) = (self.server.clone(), self.endpoint.config.close.clone());
        let close = move || {
            if let Err(error) = catch(|| on_close(&server, id, ())) {
                log_failure("on_close", &error);
            }
        };
        // At the limit on coroutines it still has to run, or the application's record of the client would leak.
        if host::go_root(close.clone()).is_err() {
            host::background(close);
        }
    }
}
