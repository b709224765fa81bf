//! The open WebSocket connections of all workers, and the bounded queue to each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use may_swoole_runtime as co;
use parking_lot::RwLock;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio_tungstenite::tungstenite;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::{Message, ServerHandle};
use crate::{ConnectionId, Error, Result};

/// What a queued message costs besides its data, so that empty ones are bounded too.
const MESSAGE_OVERHEAD: usize = 64;
/// A control frame holds 125 bytes, two of them the code.
const MAX_REASON: usize = 123;

pub(crate) struct Queued {
    pub message: tungstenite::Message,
    /// The permits of `Peer::room` to give back once it is sent.
    pub cost: usize,
}

pub(crate) struct Peer {
    queue: mpsc::UnboundedSender<Queued>,
    /// One permit for each byte that may still be queued. Closed when nothing more may be.
    pub room: Semaphore,
    /// Tells the session to drop a client that does not read.
    pub evicted: Notify,
    buffer_size: usize,
    push_timeout: Duration,
}

impl Peer {
    /// Queues a close frame behind what has been pushed. Only the first call has an effect.
    pub fn close(&self, code: CloseCode, reason: &str) {
        if !self.room.is_closed() {
            self.room.close();
            let reason = reason[..reason.floor_char_boundary(MAX_REASON)].into();
            _ = self
                .queue
                .send(Queued { message: tungstenite::Message::Close(Some(CloseFrame { code, reason })), cost: 0 });
        }
    }
}

#[derive(Default)]
pub(crate) struct Peers {
    open: RwLock<BTreeMap<ConnectionId, Arc<Peer>>>,
}

impl Peers {
    pub(crate) fn add(
        &self,
        id: ConnectionId,
        buffer_size: usize,
        push_timeout: Duration,
    ) -> (Arc<Peer>, mpsc::UnboundedReceiver<Queued>) {
        let (queue, queued) = mpsc::unbounded_channel();
        let peer = Arc::new(Peer {
            queue,
            room: Semaphore::new(buffer_size),
            evicted: Notify::new(),
            buffer_size,
            push_timeout,
        });
        self.open.write().insert(id, peer.clone());
        (peer, queued)
    }

    pub(crate) fn remove(&self, id: ConnectionId) {
        let removed = self.open.write().remove(&id);
        if let Some(peer) = removed {
            peer.room.close();
        }
    }

    fn get(&self, id: ConnectionId) -> Option<Arc<Peer>> {
        self.open.read().get(&id).filter(|peer| !peer.room.is_closed()).cloned()
    }
}

/// # WebSocket
impl ServerHandle {
    /// Queues a message for a connection, from any worker or thread.
    ///
    /// Suspends while `push_buffer_size` bytes are waiting for that client, and drops the client if there is no room
    /// within `push_timeout`. Fails with [`Disconnected`](crate::ErrorKind::Disconnected) if it is gone.
    pub fn push(&self, id: ConnectionId, message: impl Into<Message>) -> Result<()> {
        let peer = self.peers.get(id).ok_or_else(Error::disconnected)?;
        let message = message.into().0;
        // A message that is larger than the buffer waits until it has the buffer to itself.
        let cost = (message.len() + MESSAGE_OVERHEAD).min(peer.buffer_size);
        let room = match peer.room.try_acquire_many(cost as u32) {
            Ok(room) => room,
            Err(_) => {
                let wait = async { tokio::time::timeout(peer.push_timeout, peer.room.acquire_many(cost as u32)).await };
                let Ok(room) = co::wait(wait)? else {
                    peer.room.close();
                    peer.evicted.notify_one();
                    return Err(Error::disconnected());
                };
                room.map_err(|_| Error::disconnected())?
            }
        };
        room.forget();
        peer.queue.send(Queued { message, cost }).map_err(|_| Error::disconnected())
    }

    /// Pushes a message to every open connection, passing over those that leave. Suspends as [`push`](Self::push) does.
    pub fn broadcast(&self, message: impl Into<Message>) -> Result<()> {
        let message = message.into();
        self.connections().into_iter().try_for_each(|id| match self.push(id, message.clone()) {
            Err(error) if error.kind() == crate::ErrorKind::Disconnected => Ok(()),
            pushed => pushed,
        })
    }

    /// Closes a connection after what has been pushed to it. `code` is 1000 for a normal end, or your own from 4000.
    ///
    /// `reason` is cut to the 123 bytes that the protocol allows. Does not suspend.
    pub fn disconnect(&self, id: ConnectionId, code: u16, reason: &str) -> Result<()> {
        if !CloseCode::from(code).is_allowed() {
            return Err(Error::invalid_reply(format_args!("{code} is not a WebSocket close code")));
        }
        self.peers.get(id).ok_or_else(Error::disconnected)?.close(code.into(), reason);
        Ok(())
    }

    /// Whether a WebSocket connection is open.
    #[doc(alias = "exists")]
    pub fn is_established(&self, id: ConnectionId) -> bool {
        self.peers.get(id).is_some()
    }

    /// The WebSocket connections of all workers, oldest first.
    pub fn connections(&self) -> Vec<ConnectionId> {
        self.peers.open.read().keys().copied().collect()
    }
}
