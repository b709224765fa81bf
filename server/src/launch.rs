//! Starting a server from its setup, and waiting for its end.

use std::ops::Deref;

use may_swoole_runtime as co;
use tokio::sync::oneshot;

use crate::job::Job;
use crate::run::{self, Lifecycle, OpenPort, Signals};
use crate::settings::Settings;
use crate::supervisor::child;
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
    /// Processes and cron jobs.
    pub jobs: Vec<Job>,
}

impl Setup {
    /// Starts the server, and returns once it takes requests.
    pub fn launch(self, first_port: impl Into<Option<Port>>, signals: Signals) -> Result<RunningServer> {
        let Self { settings, lifecycle, ports, jobs } = self;
        settings.validate()?;
        jobs.iter().try_for_each(Job::validate)?;
        let ports = first_port.into().into_iter().chain(ports).map(open).collect::<Result<Vec<_>>>()?;
        let local_addrs = ports.iter().map(|(socket, _)| listener::local_addr(socket).map_err(Error::start));
        let server = ServerHandle::new(local_addrs.collect::<Result<_>>()?, settings);
        let (started, stopped) = run::spawn(server.clone(), ports, lifecycle, jobs, signals)?;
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
    let socket = match child::get() {
        Some(child) => child.socket(&address, listener::bind),
        None => listener::bind(&address),
    };
    let socket = socket.map_err(|error| Error::start(format_args!("cannot listen on {address}: {error}")))?;
    Ok((socket, open))
}

/// A server in the background, from [`Server::spawn`](crate::Server::spawn). Dropping it starts a shutdown, and does not wait for it.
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
        // Only now, because a program may start several servers before it waits for one.
        if let Some(child) = child::get().filter(|_| !self.is_stopping()) {
            child.report_ready(run::stop_limit(&self.server));
        }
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
