//! Swoole's TCP server and client.

mod client;
mod framing;
mod port;
mod session;

use std::net::SocketAddr;
use std::sync::Arc;

pub use client::TcpClient;
pub use framing::{Framing, LengthType};
pub use port::TcpPortFor;

use crate::outbox::Outbox;
use crate::{ConnectionId, Error, ErrorKind, Result, ServerHandle};

/// # TCP connections
///
/// These calls work from any worker, task or thread.
impl ServerHandle {
    /// Queues bytes for a connection, as they are: add the framing yourself, or with [`Framing::pack`].
    ///
    /// Suspends while `send_buffer_size` bytes are waiting for that client; a canceled call sends nothing. Fails with
    /// [`Disconnected`](ErrorKind::Disconnected) if the connection is closed.
    pub fn send(&self, id: ConnectionId, bytes: impl AsRef<[u8]>) -> Result<()> {
        match self.outbox(id) {
            Some(outbox) if outbox.add(bytes.as_ref())? => Ok(()),
            _ => Err(Error::new(ErrorKind::Disconnected, format_args!("TCP connection {id} is closed"))),
        }
    }

    /// Closes a connection after what has been sent to it, and returns whether it was open. Does not suspend.
    pub fn close(&self, id: ConnectionId) -> bool {
        self.outbox(id).is_some_and(|outbox| outbox.close())
    }

    /// Whether a TCP connection is open.
    pub fn exists(&self, id: ConnectionId) -> bool {
        self.outbox(id).is_some_and(|outbox| outbox.is_open())
    }

    /// The address of a TCP connection's client, which is known until its `on_close` has returned.
    #[doc(alias = "getClientInfo")]
    pub fn client_addr(&self, id: ConnectionId) -> Option<SocketAddr> {
        Some(self.outbox(id)?.remote_addr)
    }

    /// The open TCP connections of all workers and ports, oldest first.
    #[doc(alias = "getClientList")]
    pub fn clients(&self) -> Vec<ConnectionId> {
        let mut ids: Vec<_> =
            self.0.outboxes.iter().filter(|outbox| outbox.is_open()).map(|entry| *entry.key()).collect();
        ids.sort_unstable();
        ids
    }

    fn outbox(&self, id: ConnectionId) -> Option<Arc<Outbox>> {
        Some(self.0.outboxes.get(&id)?.clone())
    }
}
