use std::ops::Deref;

use may_swoole_runtime as co;
use tokio::sync::oneshot;

use crate::settings::Settings;
use crate::supervisor::{self, Signals};
use crate::{Error, HandlerResult, Request, Response, Result, ServerHandle, listener};

type RequestHandler = Box<dyn Fn(Request, Response) -> HandlerResult + Send + Sync>;
type WorkerCallback = Box<dyn Fn(&ServerHandle, usize) -> HandlerResult + Send + Sync>;
type ServerCallback = Box<dyn FnOnce(&ServerHandle) -> HandlerResult + Send>;

/// The callbacks that run on workers.
pub(crate) struct Callbacks {
    pub request: RequestHandler,
    pub worker_start: WorkerCallback,
    pub worker_stop: WorkerCallback,
}

/// The callbacks that run once, on the thread that accepts connections.
pub(crate) struct Lifecycle {
    pub start: ServerCallback,
    pub before_shutdown: ServerCallback,
    pub shutdown: ServerCallback,
}

/// An HTTP server that is being set up. Every callback runs in a coroutine, so it may suspend.
#[must_use = "a server does nothing until `start` or `spawn`"]
pub struct Server {
    address: String,
    pub(crate) settings: Settings,
    callbacks: Callbacks,
    lifecycle: Lifecycle,
}

impl Server {
    /// A server for `address`, such as `"0.0.0.0:9501"`. Port 0 picks a free port.
    pub fn new(address: impl ToString) -> Self {
        Self {
            address: address.to_string(),
            settings: Settings::default(),
            callbacks: Callbacks {
                request: Box::new(|_, response| Ok(response.status(404)?.end("Not Found\n")?)),
                worker_start: Box::new(|_, _| Ok(())),
                worker_stop: Box::new(|_, _| Ok(())),
            },
            lifecycle: Lifecycle {
                start: Box::new(|_| Ok(())),
                before_shutdown: Box::new(|_| Ok(())),
                shutdown: Box::new(|_| Ok(())),
            },
        }
    }

    /// Handles each request, in a new coroutine. An error or a panic is logged, and is a 500 for that request alone.
    pub fn on_request(mut self, handler: impl Fn(Request, Response) -> HandlerResult + Send + Sync + 'static) -> Self {
        self.callbacks.request = Box::new(handler);
        self
    }

    /// Runs on each worker, with its number. No request is served until all have ended; an error fails the start.
    pub fn on_worker_start(
        mut self,
        f: impl Fn(&ServerHandle, usize) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        self.callbacks.worker_start = Box::new(f);
        self
    }

    /// Runs once the server takes requests, with [`ServerHandle::local_addr`] known. An error fails the start.
    pub fn on_start(mut self, f: impl FnOnce(&ServerHandle) -> HandlerResult + Send + 'static) -> Self {
        self.lifecycle.start = Box::new(f);
        self
    }

    /// Runs when the server has stopped accepting, while requests finish: the place to stop background coroutines.
    pub fn on_before_shutdown(mut self, f: impl FnOnce(&ServerHandle) -> HandlerResult + Send + 'static) -> Self {
        self.lifecycle.before_shutdown = Box::new(f);
        self
    }

    /// Runs on each worker, with its number, after the requests of all workers have ended.
    pub fn on_worker_stop(mut self, f: impl Fn(&ServerHandle, usize) -> HandlerResult + Send + Sync + 'static) -> Self {
        self.callbacks.worker_stop = Box::new(f);
        self
    }

    /// Runs last, after every worker has stopped: the place to close a pool.
    pub fn on_shutdown(mut self, f: impl FnOnce(&ServerHandle) -> HandlerResult + Send + 'static) -> Self {
        self.lifecycle.shutdown = Box::new(f);
        self
    }

    /// Serves until SIGTERM, SIGINT or [`ServerHandle::shutdown`], and returns once the server has stopped. Suspends.
    ///
    /// Those two signals stay caught for the rest of the process.
    pub fn start(self) -> Result<()> {
        self.launch(Signals::Caught)?.wait()
    }

    /// Starts the server in the background, leaving signals alone, and returns once it takes requests. Suspends.
    pub fn spawn(self) -> Result<RunningServer> {
        self.launch(Signals::Untouched)
    }

    fn launch(self, signals: Signals) -> Result<RunningServer> {
        let Self { address, settings, callbacks, lifecycle } = self;
        settings.validate()?;
        let (listener, local_addr) = listener::bind(&address)
            .map_err(|error| Error::start(format_args!("cannot listen on {address}: {error}")))?;
        let server = ServerHandle::new(local_addr, settings, callbacks)?;
        let (started, stopped) = supervisor::spawn(server.clone(), listener, lifecycle, signals)?;
        let mut running = RunningServer { server, stopped };
        if co::wait(started)?.is_err() {
            running.outcome()?;
        }
        Ok(running)
    }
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
