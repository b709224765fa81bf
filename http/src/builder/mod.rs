//! Setting an HTTP server up, and starting it. What is not HTTP comes from `may_swoole_server`.

#[cfg(feature = "compression")]
mod compression;
mod in_memory;
mod limits;
mod routes;
#[cfg(feature = "static-files")]
mod static_files;
#[cfg(feature = "websocket")]
mod websocket;

use std::ops::Deref;

use may_swoole_server::host::{Setup, Signals};
use may_swoole_server::{self as server, Port};

pub(crate) use self::in_memory::InMemory;
use crate::connection::Http;
use crate::settings::Settings;
use crate::{Result, ServerHandle};

/// An HTTP server that is being set up. Every callback runs in a coroutine, so it may suspend.
///
/// Given to [`listen`](Self::listen), it is one more port of another server.
#[must_use = "a server does nothing until `start` or `spawn`"]
pub struct Server {
    address: String,
    settings: Settings,
    #[cfg(feature = "tls")]
    tls: Option<[std::path::PathBuf; 2]>,
    /// `None` until something is set that holds for a whole server and not for one port.
    setup: Option<Setup>,
}

impl Server {
    /// A server for `address`, such as `"0.0.0.0:9501"` or `"unix:/run/app.sock"`. Port 0 picks a free port.
    pub fn new(address: impl ToString) -> Self {
        Self {
            address: address.to_string(),
            settings: Settings::default(),
            #[cfg(feature = "tls")]
            tls: None,
            setup: None,
        }
    }

    /// Serves HTTPS alone, with a certificate chain and its private key from PEM files that are read at the start.
    #[cfg(feature = "tls")]
    #[doc(alias = "ssl_cert_file", alias = "ssl_key_file")]
    pub fn tls(mut self, certificate: impl Into<std::path::PathBuf>, key: impl Into<std::path::PathBuf>) -> Self {
        self.tls = Some([certificate.into(), key.into()]);
        self
    }

    server::server_methods!(ServerHandle);

    /// Serves until SIGTERM, SIGINT or `shutdown()`, and returns once the server has stopped. Suspends.
    pub fn start(self) -> Result<()> {
        self.launch(Signals::Caught)?.wait()
    }

    /// Starts the server in the background, leaving signals alone, and returns once it takes requests. Suspends.
    pub fn spawn(self) -> Result<RunningServer> {
        self.launch(Signals::Untouched)
    }

    fn launch(mut self, signals: Signals) -> Result<RunningServer> {
        let running = self.setup.take().unwrap_or_default().launch(Port::from(self), signals)?;
        Ok(RunningServer { server: running.to(), running })
    }

    fn setup(&mut self) -> &mut Setup {
        self.setup.get_or_insert_default()
    }
}

impl From<Server> for Port {
    fn from(server: Server) -> Self {
        let port = Self::new(server.address, Http::new(server.settings, server.setup.is_some()));
        #[cfg(feature = "tls")]
        let port = port.tls(server.tls);
        port
    }
}

/// A server in the background, from [`Server::spawn`]. Dropping it starts a shutdown, and does not wait for it.
#[must_use = "dropping it stops the server"]
pub struct RunningServer {
    server: ServerHandle,
    running: server::RunningServer,
}

impl RunningServer {
    /// Shuts the server down as SIGTERM would, and suspends until it has stopped.
    pub fn stop(self) -> Result<()> {
        Ok(self.running.stop()?)
    }

    /// Suspends until the server has stopped.
    pub fn wait(self) -> Result<()> {
        Ok(self.running.wait()?)
    }
}

impl Deref for RunningServer {
    type Target = ServerHandle;

    fn deref(&self) -> &ServerHandle {
        &self.server
    }
}
