//! One open WebSocket connection: turns its messages into coroutines, and leads its closing.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use may_swoole_runtime::host;
use may_swoole_server::host::{TaskGroup, catch, log_failure, run_logged};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tungstenite::protocol::frame::coding::CloseCode;

use super::Limits;
use super::reader::{Fault, Reader, Received};
use super::route::Callbacks;
use super::writer::{WriteTurns, write};
use crate::budget::Budget;
use crate::error::is_undelivered;
use crate::handle::peer::Peer;
use crate::{ConnectionId, HandlerResult, Request, ServerHandle};

/// While this many callbacks of one connection are suspended, its further messages stay unread.
const MAX_RUNNING: u32 = 32;
/// How long a client has to finish closing.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// An accepted handshake. It travels with the reply, and so starts only if the client gets the 101.
#[derive(Clone)]
pub(crate) struct Session {
    pub(super) upgrade: OnUpgrade,
    pub(super) request: Request,
    pub(super) value: Arc<dyn Any + Send + Sync>,
    pub(super) bind: Arc<dyn Fn(ConnectionId) -> Arc<dyn Callbacks> + Send + Sync>,
}

impl Session {
    pub async fn run(self, limits: Limits, budget: &Budget, write_turns: &WriteTurns) {
        let Self { upgrade, request, value, bind } = self;
        let Ok(upgraded) = upgrade.await else { return };
        let (mut input, mut output) = tokio::io::split(TokioIo::new(upgraded));
        let server = request.server().clone();
        let (peer, queued) = Peer::new(server.next_connection_id(), value, limits.buffer_size);
        server.peers.add(peer.clone());
        let turns = Arc::new(Semaphore::new(MAX_RUNNING as usize));
        let open = Open { callbacks: bind(peer.id), tasks: server.new_task_group(), server, peer, turns };
        open.call("on_open", move |callbacks| callbacks.open(request));

        let has_sent_close = {
            let reading = open.read(Reader::new(&mut input, &limits, budget));
            // The writer goes first, or a flood of input could keep it from its turn.
            tokio::select! {
                biased;
                written = write(&mut output, queued, &open.peer, limits.push_timeout, write_turns) => written.is_ok(),
                () = reading => false,
                () = open.peer.evicted.notified() => false,
                () = open.close_at_stop() => false,
            }
        };
        drop(open);
        if has_sent_close {
            // Closing on unread input would reset the connection, and could destroy the close frame.
            let finish = async {
                output.shutdown().await?;
                tokio::io::copy(&mut input, &mut tokio::io::sink()).await
            };
            _ = timeout(CLOSE_TIMEOUT, finish).await;
        }
    }
}

/// A connection from its open callback to its close callback.
struct Open {
    server: ServerHandle,
    peer: Arc<Peer>,
    callbacks: Arc<dyn Callbacks>,
    tasks: TaskGroup,
    /// One permit for each message callback that may still start.
    turns: Arc<Semaphore>,
}

impl Open {
    /// Returns when there is no use in sending any more.
    async fn read(&self, mut reader: Reader<'_, impl AsyncRead + Unpin>) {
        loop {
            // Waits for a free turn without keeping it, which would keep a stop from ever getting all.
            drop(self.turns.acquire().await);
            match reader.next().await {
                Ok(Received::Close(code)) => {
                    self.peer.close(code, "");
                    return sleep(CLOSE_TIMEOUT).await;
                }
                Ok(_) if !self.peer.is_open() => {}
                Ok(Received::Ping(payload)) => self.peer.pong(payload).await,
                Ok(Received::Message(message, claim)) => {
                    let turn = self.turns.clone().try_acquire_owned();
                    self.call("on_message", move |callbacks| {
                        let _held = (turn, claim);
                        callbacks.message(message)
                    });
                }
                Err(Fault::Lost) => return,
                Err(Fault::Refused(code, reason)) => {
                    drop(reader);
                    self.peer.close(code, reason);
                    return std::future::pending().await;
                }
            }
        }
    }

    /// Never returns.
    async fn close_at_stop(&self) {
        self.server.stopping().await;
        // Callbacks that are running, and their tasks, may still want to answer.
        let turns = self.turns.acquire_many(MAX_RUNNING).await;
        self.tasks.finished().await;
        self.peer.close(CloseCode::Away, "server shutting down");
        drop(turns);
        std::future::pending().await
    }

    /// Runs a callback in a new coroutine.
    fn call(&self, name: &'static str, callback: impl FnOnce(&dyn Callbacks) -> HandlerResult + 'static) {
        let (callbacks, peer, tasks) = (self.callbacks.clone(), self.peer.clone(), self.tasks.clone());
        let started = host::go_root(move || {
            tasks.enter();
            if let Err(error) = catch(|| callback(&*callbacks)) {
                log_failure(name, &error);
                // A failed push to some other client is no reason to close this one.
                if !is_undelivered(&error) {
                    peer.close(CloseCode::Error, "internal error");
                }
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
        self.peer.seal();
        let (server, id, callbacks) = (self.server.clone(), self.peer.id, self.callbacks.clone());
        let close = move || {
            run_logged("on_close", || callbacks.close());
            server.peers.remove(id);
        };
        // At the limit on coroutines it still has to run, or the application's record of the client would leak.
        if host::go_root(close.clone()).is_err() {
            host::background(close);
        }
    }
}
