//! Setting a server up, and starting it.

use std::ops::Deref;

use may_swoole_runtime as co;
use tokio::sync::oneshot;

use crate::run::{self, Lifecycle, OpenPort, Signals};
use crate::settings::Settings;
use crate::{Error, Port, Result, ServerHandle, listener};

/// All that a server is given, whatever its protocols.
#[derive(Default)]
pub struct Setup {
    /// What holds for all ports.
    pub settings: Settings,
    /// The callbacks around the start and the stop.
    pub lifecycle: Lifecycle,
    /// The ports after the first.
    pub ports: Vec<Port>,
}

/// The methods that every kind of server has, as inherent ones so that users import no trait.
///
/// It expands in the `impl` of a type that has `fn setup(&mut self) -> &mut Setup`. Callbacks receive `$handle`, which
/// must be `From<ServerHandle>`.
#[doc(hidden)]
#[macro_export]
macro_rules! server_methods {
    ($handle:ty) => {
        /// Adds a port, with its own protocol, callbacks and TLS. All ports share the workers, ids and statistics.
        #[doc(alias = "addlistener")]
        pub fn listen(mut self, port: impl Into<$crate::Port>) -> Self {
            self.setup().ports.push(port.into());
            self
        }

        /// How many threads serve connections. The default is one for each core.
        #[doc(alias = "worker_num")]
        pub fn workers(mut self, count: usize) -> Self {
            self.setup().settings.workers = count;
            self
        }

        /// Connections beyond this many are closed at once. The default is a little under the open-file limit.
        #[doc(alias = "max_connection")]
        pub fn max_connections(mut self, count: usize) -> Self {
            self.setup().settings.max_connections = count;
            self
        }

        /// How long running work may take to finish when the server stops. The default is 3 s.
        pub fn max_wait_time(mut self, time: ::std::time::Duration) -> Self {
            self.setup().settings.max_wait_time = time;
            self
        }

        /// Runs on each worker, with its number. No request is served until all have ended; an error fails the start.
        pub fn on_worker_start(
            mut self,
            f: impl Fn(&$handle, usize) -> $crate::HandlerResult + Send + Sync + 'static,
        ) -> Self {
            self.setup().lifecycle.worker_start = Some(Box::new(move |server, id| f(&server.to(), id)));
            self
        }

        /// Runs once the server takes requests, with its addresses known. An error fails the start.
        pub fn on_start(mut self, f: impl FnOnce(&$handle) -> $crate::HandlerResult + Send + 'static) -> Self {
            self.setup().lifecycle.start = Some(Box::new(move |server| f(&server.to())));
            self
        }

        /// Runs when the server has stopped accepting, while requests finish.
        pub fn on_before_shutdown(
            mut self,
            f: impl FnOnce(&$handle) -> $crate::HandlerResult + Send + 'static,
        ) -> Self {
            self.setup().lifecycle.before_shutdown = Some(Box::new(move |server| f(&server.to())));
            self
        }

        /// Runs on each worker, with its number, after the requests of all workers have ended.
        pub fn on_worker_stop(
            mut self,
            f: impl Fn(&$handle, usize) -> $crate::HandlerResult + Send + Sync + 'static,
        ) -> Self {
            self.setup().lifecycle.worker_stop = Some(Box::new(move |server, id| f(&server.to(), id)));
            self
        }

        /// Runs last, after every worker has stopped: the place to close a pool.
        pub fn on_shutdown(mut self, f: impl FnOnce(&$handle) -> $crate::HandlerResult + Send + 'static) -> Self {
            self.setup().lifecycle.shutdown = Some(Box::new(move |server| f(&server.to())));
            self
        }
    };
}

/// A server that is being set up. Every callback runs in a coroutine, so it may suspend.
#[must_use = "a server does nothing until `start` or `spawn`"]
pub struct Server {
    first_port: Port,
    setup: Setup,
}

impl Server {
    /// A server with `port` as its first.
    pub fn new(port: impl Into<Port>) -> Self {
        Self { first_port: port.into(), setup: Setup::default() }
    }

    server_methods!(ServerHandle);

    /// Serves until SIGTERM, SIGINT or [`ServerHandle::shutdown`], and returns once the server has stopped. Suspends.
    pub fn start(self) -> Result<()> {
        self.setup.launch(self.first_port, Signals::Caught)?.wait()
    }

    /// Starts the server in the background, leaving signals alone, and returns once it takes requests. Suspends.
    pub fn spawn(self) -> Result<RunningServer> {
        self.setup.launch(self.first_port, Signals::Untouched)
    }

    fn setup(&mut self) -> &mut Setup {
        &mut self.setup
    }
}

impl Setup {
    /// Starts the server, and returns once it takes requests.
    pub fn launch(self, first_port: impl Into<Option<Port>>, signals: Signals) -> Result<RunningServer> {
        let Self { settings, lifecycle, ports } = self;
        settings.validate()?;
        let ports = first_port.into().into_iter().chain(ports).map(open).collect::<Result<Vec<_>>>()?;
        let local_addrs = ports.iter().map(|(socket, _)| listener::local_addr(socket).map_err(Error::start));
        let server = ServerHandle::new(local_addrs.collect::<Result<_>>()?, settings);
        let (started, stopped) = run::spawn(server.clone(), ports, lifecycle, signals)?;
        let mut running = RunningServer { server, stopped };
        if co::wait(started)?.is_err() {
            running.outcome()?;
        }
        Ok(running)
    }
}

fn open(port: Port) -> Result<(socket2::Socket, OpenPort)> {
    port.protocol.validate()?;
    let open = OpenPort {
        #[cfg(feature = "tls")]
        tls: port.tls.map(|files| crate::tls::Tls::load(&files, port.protocol.alpn_protocols())).transpose()?,
        protocol: port.protocol,
    };
    let address = port.address;
    let socket =
        listener::bind(&address).map_err(|error| Error::start(format_args!("cannot listen on {address}: {error}")))?;
    Ok((socket, open))
}

/// A server in the background, from [`Server::spawn`]. Dropping it starts a shutdown, and does not wait for it.
#[must_use = "dropping it stops the server"]
pub struct RunningServer {
    server: ServerHandle,
    stopped: oneshot::Receiver<Result<()>>,
}

impl RunningServer {
    /// Shuts the server down as SIGTERM would, and suspends until it has stopped.
    pub fn stop(self) -> Result<()> {
        self.shutdown();
        self.wait()
    }

    /// Suspends until the server has stopped.
    pub fn wait(mut self) -> Result<()> {
        self.outcome()
    }

    fn outcome(&mut self) -> Result<()> {
        if self.stopped.is_terminated() {
            return Ok(());
        }
        co::wait(&mut self.stopped)?.unwrap_or_else(|_| Err(Error::start("the server's main thread failed")))
    }
}

impl Deref for RunningServer {
    type Target = ServerHandle;

    fn deref(&self) -> &ServerHandle {
        &self.server
    }
}

impl Drop for RunningServer {
    fn drop(&mut self) {
        self.shutdown();
    }
}
