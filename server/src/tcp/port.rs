use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::Framing;
use super::session::{self, TcpWorker};
use crate::callback::CallbackName;
use crate::port::{Connection, Protocol, Service, Worker};
use crate::settings::{MANY, check_counts, check_timeouts};
use crate::{ConnectionId, HandlerResult, Port, Result, ServerHandle};

type Callback<H, T> = Box<dyn Fn(&H, ConnectionId, T) -> HandlerResult + Send + Sync>;

/// A port that speaks plain TCP, whose callbacks get the server as an `H`. Name it as `TcpPort`.
///
/// Each callback runs in a new coroutine. They begin in the order of their events, and overlap if they suspend. An
/// error or a panic in `on_connect` or `on_receive` is logged, and closes that connection.
#[must_use = "a port does nothing until it is given to a server"]
pub struct TcpPortFor<H> {
    address: String,
    pub(super) framing: Framing,
    pub(super) idle_timeout: Option<Duration>,
    pub(super) send_timeout: Duration,
    pub(super) send_buffer_size: usize,
    pub(super) connect: Callback<H, ()>,
    pub(super) receive: Callback<H, Bytes>,
    pub(super) close: Callback<H, ()>,
    #[cfg(feature = "tls")]
    tls: Option<[std::path::PathBuf; 2]>,
}

impl<H: 'static> TcpPortFor<H> {
    /// A port at `address`, such as `"0.0.0.0:9502"` or `"unix:/run/app.sock"`.
    pub fn new(address: impl ToString) -> Self {
        Self {
            address: address.to_string(),
            framing: Framing::default(),
            idle_timeout: None,
            send_timeout: Duration::from_secs(60),
            send_buffer_size: 2 << 20,
            connect: Box::new(|_, _, ()| Ok(())),
            receive: Box::new(|_, _, _| Ok(())),
            close: Box::new(|_, _, ()| Ok(())),
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// Runs for each new connection.
    #[track_caller]
    pub fn on_connect(mut self, f: impl Fn(&H, ConnectionId) -> HandlerResult + Send + Sync + 'static) -> Self {
        let name = CallbackName::new("on_connect");
        self.connect = Box::new(move |server, id, ()| {
            name.apply();
            f(server, id)
        });
        self
    }

    /// Runs for each packet. While 32 calls for one connection are suspended, nothing more is read from it.
    #[track_caller]
    pub fn on_receive(mut self, f: impl Fn(&H, ConnectionId, Bytes) -> HandlerResult + Send + Sync + 'static) -> Self {
        let name = CallbackName::new("on_receive");
        self.receive = Box::new(move |server, id, packet| {
            name.apply();
            f(server, id, packet)
        });
        self
    }

    /// Runs once for each connection, however it ended.
    #[track_caller]
    pub fn on_close(mut self, f: impl Fn(&H, ConnectionId) -> HandlerResult + Send + Sync + 'static) -> Self {
        let name = CallbackName::new("on_close");
        self.close = Box::new(move |server, id, ()| {
            name.apply();
            f(server, id)
        });
        self
    }

    /// How input is cut into packets. By default `on_receive` gets whatever has arrived.
    pub fn framing(mut self, framing: Framing) -> Self {
        self.framing = framing;
        self
    }

    /// Closes connections that have sent nothing for this long, but never under an `on_receive`. By default they stay.
    #[doc(alias = "heartbeat_idle_time")]
    pub fn idle_timeout(mut self, time: Duration) -> Self {
        self.idle_timeout = Some(time);
        self
    }

    /// A client that takes nothing of what was sent for this long is dropped. The default is 60 s.
    pub fn send_timeout(mut self, time: Duration) -> Self {
        self.send_timeout = time;
        self
    }

    /// How much may wait to be sent to one client before `send` suspends. The default is 2 MiB.
    #[doc(alias = "socket_buffer_size")]
    pub fn send_buffer_size(mut self, bytes: usize) -> Self {
        self.send_buffer_size = bytes;
        self
    }

    /// Speaks TLS alone, with a certificate chain and its private key from PEM files that are read at the start.
    #[cfg(feature = "tls")]
    #[doc(alias = "ssl_cert_file", alias = "ssl_key_file")]
    pub fn tls(mut self, certificate: impl Into<std::path::PathBuf>, key: impl Into<std::path::PathBuf>) -> Self {
        self.tls = Some([certificate.into(), key.into()]);
        self
    }
}

impl<H: From<ServerHandle> + Send + Sync + 'static> From<TcpPortFor<H>> for Port {
    fn from(tcp: TcpPortFor<H>) -> Self {
        #[cfg(feature = "tls")]
        let tls = tcp.tls.clone();
        let port = Self::new(tcp.address.clone(), tcp);
        #[cfg(feature = "tls")]
        let port = port.tls(tls);
        port
    }
}

impl<H: From<ServerHandle> + Send + Sync + 'static> Protocol for TcpPortFor<H> {
    fn validate(&self) -> Result<()> {
        check_counts([("send_buffer_size", self.send_buffer_size, 1..=MANY)])?;
        check_timeouts([("idle_timeout", self.idle_timeout), ("send_timeout", Some(self.send_timeout))])?;
        self.framing.validate()
    }

    fn service(self: Arc<Self>, worker: Worker) -> Arc<dyn Service> {
        Arc::new(TcpWorker { handle: worker.server.to(), worker, port: self })
    }
}

impl<H: Send + Sync + 'static> Service for TcpWorker<H> {
    fn serve(self: Arc<Self>, connection: Connection) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(session::serve(self, connection))
    }
}
