use std::any::Any;
use std::borrow::Borrow;
use std::sync::Arc;

use super::peer::{Peer, is_close_code, push_all};
use super::{Message, ServerHandle};
use crate::{ConnectionId, Error, Result};

/// # WebSocket
impl ServerHandle {
    /// Queues a message for a connection, from any worker or thread.
    ///
    /// Suspends while `push_buffer_size` bytes are waiting for that client. Fails with
    /// [`Disconnected`](crate::ErrorKind::Disconnected) if it is gone. For several clients, use
    /// [`push_all`](Self::push_all).
    pub fn push(&self, id: ConnectionId, message: impl Into<Message>) -> Result<()> {
        self.open_peer(id)?.push(message.into())
    }

    /// Queues a message for each of `ids`, passing over those that have left.
    ///
    /// No client waits for another: this suspends only while all of them are far behind.
    pub fn push_all(
        &self,
        ids: impl IntoIterator<Item: Borrow<ConnectionId>>,
        message: impl Into<Message>,
    ) -> Result<()> {
        let peers: Vec<_> = ids.into_iter().filter_map(|id| self.peers.get(*id.borrow())).collect();
        push_all(&peers, &message.into())
    }

    /// Like [`push_all`](Self::push_all), for the members of a room.
    pub fn push_to_room(&self, room: &str, message: impl Into<Message>) -> Result<()> {
        push_all(&self.peers.in_room(room), &message.into())
    }

    /// Like [`push_all`](Self::push_all), for every WebSocket connection of the server.
    pub fn broadcast(&self, message: impl Into<Message>) -> Result<()> {
        push_all(&self.peers.all(), &message.into())
    }

    /// Closes a connection after what has been pushed to it. `code` is 1000 for a normal end, or your own from 4000.
    ///
    /// `reason` is cut to the 123 bytes that the protocol allows. Does not suspend.
    pub fn disconnect(&self, id: ConnectionId, code: u16, reason: &str) -> Result<()> {
        if !is_close_code(code) {
            return Err(Error::invalid_reply(format_args!("{code} is not a WebSocket close code")));
        }
        self.open_peer(id)?.close(code.into(), reason);
        Ok(())
    }

    /// Whether a WebSocket connection is open.
    #[doc(alias = "exists")]
    pub fn is_established(&self, id: ConnectionId) -> bool {
        self.peers.get(id).is_some_and(|peer| peer.is_open())
    }

    /// The WebSocket connections of all workers, oldest first.
    pub fn connections(&self) -> Vec<ConnectionId> {
        self.peers.all().iter().map(|peer| peer.id).collect()
    }

    /// The value that a connection's handshake returned, if it is a `T`. It is there until `on_close` has ended.
    pub fn connection_value<T: Any + Send + Sync>(&self, id: ConnectionId) -> Option<Arc<T>> {
        self.peers.get(id)?.value.clone().downcast().ok()
    }

    /// Puts a connection into a room, which exists while it has members. Fails if the connection is gone.
    pub fn join(&self, id: ConnectionId, room: &str) -> Result<()> {
        if self.peers.join(id, room) { Ok(()) } else { Err(Error::undelivered(id)) }
    }

    /// Takes a connection out of a room. One that closes leaves all its rooms by itself.
    pub fn leave(&self, id: ConnectionId, room: &str) {
        self.peers.leave(id, room);
    }

    /// The open connections in a room, oldest first.
    pub fn members(&self, room: &str) -> Vec<ConnectionId> {
        self.peers.in_room(room).iter().map(|peer| peer.id).collect()
    }

    /// The rooms that a connection is in, by name. In `on_close`, those that it was in.
    pub fn rooms(&self, id: ConnectionId) -> Vec<String> {
        self.peers.rooms_of(id)
    }

    fn open_peer(&self, id: ConnectionId) -> Result<Arc<Peer>> {
        self.peers.get(id).filter(|peer| peer.is_open()).ok_or_else(|| Error::undelivered(id))
    }
}
