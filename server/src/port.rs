//! A port, and the seam between the server and the protocol that is spoken there.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;

use crate::handle::Counters;
#[cfg(feature = "tls")]
use crate::tls::{self, Tls};
use crate::{Result, ServerHandle};

/// An address with its protocol: what `listen` takes. An HTTP server converts into one.
pub struct Port {
    pub(crate) address: String,
    pub(crate) protocol: Arc<dyn Protocol>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<tls::Files>,
}

// For protocols.
#[doc(hidden)]
impl Port {
    pub fn new(address: String, protocol: impl Protocol) -> Self {
        Self {
            address,
            protocol: Arc::new(protocol),
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// `files` are the certificate chain and its key.
    #[cfg(feature = "tls")]
    pub fn tls(self, files: Option<[std::path::PathBuf; 2]>) -> Self {
        Self { tls: files.map(|[certificate, key]| tls::Files { certificate, key }), ..self }
    }
}

/// What is spoken on a port.
pub trait Protocol: Send + Sync + 'static {
    /// Checks the protocol's settings, before anything starts.
    fn validate(&self) -> Result<()>;

    /// The names that a TLS handshake offers, best first.
    fn alpn_protocols(&self) -> Vec<Vec<u8>> {
        Vec::new()
    }

    /// Called once on each worker's own thread.
    fn service(self: Arc<Self>, worker: Worker) -> Arc<dyn Service>;
}

/// A protocol's part on one worker.
pub trait Service: Send + Sync {
    /// Serves a connection until it closes, which should be soon once the server is stopping. The future runs as a task
    /// of the worker, and is dropped after `max_wait_time`.
    fn serve(self: Arc<Self>, connection: Connection) -> Pin<Box<dyn Future<Output = ()> + Send>>;

    /// Called when a stop begins, unless it is that of a reload, which must refuse nothing.
    fn drain(&self) {}
}

/// A worker, as a protocol sees it.
#[derive(Clone)]
pub struct Worker {
    /// Counted from 0.
    pub id: usize,
    /// The server that it belongs to.
    pub server: ServerHandle,
    /// Its part of the server's statistics.
    pub counters: Arc<Counters>,
}

/// A connection that has just been accepted.
pub struct Connection {
    /// Also holds a Unix socket, which is read, written and shut down by the same system calls.
    pub stream: tokio::net::TcpStream,
    /// `0.0.0.0:0` on a Unix socket.
    pub remote_addr: SocketAddr,
    /// Set if the protocol must begin with a TLS handshake.
    #[cfg(feature = "tls")]
    pub tls: Option<Tls>,
}
