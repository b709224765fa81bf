//! A worker thread's life: start, serve, drain, stop.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use may_swoole_runtime::{self as co, Timer};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{OpenPort, WorkerCallback};
use crate::handle::{Counters, Phase};
use crate::port::{Connection, Service, Worker};
use crate::{Error, Result, ServerHandle, callback};

/// How often a stopping worker checks whether its work has ended. It polls so that requests need not notify it.
const DRAIN_INTERVAL: Duration = Duration::from_millis(5);

/// What every worker is given.
pub(crate) struct Plan {
    pub ports: Vec<OpenPort>,
    pub on_start: Option<WorkerCallback>,
    pub on_stop: Option<WorkerCallback>,
}

/// A connection on its way to a worker.
pub(crate) struct Accepted {
    /// An index into [`Plan::ports`].
    pub port: usize,
    pub socket: OwnedFd,
    pub remote_addr: SocketAddr,
    pub counted: Counted,
}

/// A connection's place in its worker's count.
pub(crate) struct Counted(Arc<Counters>);

impl Counted {
    pub fn new(counters: &Arc<Counters>) -> Self {
        counters.connections.fetch_add(1, Relaxed);
        Self(counters.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Relaxed);
    }
}

/// A worker reports each step by dropping its sender, after sending the error if there was one.
#[derive(Clone)]
pub(crate) struct Progress {
    pub started: mpsc::UnboundedSender<Error>,
    pub drained: mpsc::UnboundedSender<()>,
    pub stopped: mpsc::UnboundedSender<()>,
}

/// Starts worker `id`, and returns where to send its connections.
pub(crate) fn spawn(
    id: usize,
    server: &ServerHandle,
    plan: Arc<Plan>,
    progress: Progress,
) -> Result<mpsc::UnboundedSender<Accepted>> {
    let worker = Worker { id, server: server.clone(), counters: server.0.workers[id].clone() };
    let (sender, inbox) = mpsc::unbounded_channel();
    let main = move || {
        let mut progress = Some(progress);
        let ran = co::run(|| progress.take().map(|progress| run(&worker, &plan, inbox, progress)));
        if let (Err(error), Some(progress)) = (ran, progress) {
            _ = progress.started.send(Error::start(error));
        }
    };
    std::thread::Builder::new()
        .name(format!("worker-{id}"))
        .spawn(main)
        .map_err(|error| Error::start(format_args!("cannot start a worker thread: {error}")))?;
    Ok(sender)
}

fn run(worker: &Worker, plan: &Arc<Plan>, inbox: mpsc::UnboundedReceiver<Accepted>, progress: Progress) {
    let Progress { started, drained, stopped } = progress;
    let server = &worker.server;
    let bound = |pick: fn(&Plan) -> &Option<WorkerCallback>| {
        let (plan, server, id) = (plan.clone(), server.clone(), worker.id);
        move || pick(&plan).as_ref().map_or(Ok(()), |callback| callback(&server, id))
    };
    let start = callback::run_at_start("on_worker_start", bound(|plan| &plan.on_start));
    let has_started = start.map_err(|error| started.send(error)).is_ok();
    drop(started);

    let services: Vec<_> = plan.ports.iter().map(|port| port.protocol.clone().service(worker.clone())).collect();
    let mut connections = tokio::spawn(take_connections(server.clone(), plan.clone(), services.clone(), inbox));
    wait_for(async || server.stopping().await);
    services.iter().for_each(|service| service.drain());
    wait_for(async || {
        tokio::select! {
            () = drain(&worker.counters) => {}
            () = server.reached(Phase::Stopping) => {}
        }
    });
    drop(drained);

    // The loop lives on until all workers are done: their handlers may use a pooled connection that it drives.
    wait_for(async || _ = (&mut connections).await);
    end_other_coroutines();
    if has_started {
        callback::run_at_stop("on_worker_stop", bound(|plan| &plan.on_stop));
    }
    drop(stopped);
    wait_for(async || server.reached(Phase::Stopped).await);
    end_other_coroutines();
}

async fn take_connections(
    server: ServerHandle,
    plan: Arc<Plan>,
    services: Vec<Arc<dyn Service>>,
    mut inbox: mpsc::UnboundedReceiver<Accepted>,
) {
    let mut connections = JoinSet::new();
    let mut stopping = std::pin::pin!(server.reached(Phase::Stopping));
    loop {
        tokio::select! {
            Some(Accepted { port, socket, remote_addr, counted }) = inbox.recv() => {
                let Ok(connection) = plan.ports[port].connection(socket, remote_addr) else { continue };
                let serving = services[port].clone().serve(connection);
                connections.spawn(async move {
                    let _counted = counted;
                    serving.await;
                });
            }
            Some(_) = connections.join_next() => {}
            () = &mut stopping => return connections.shutdown().await,
        }
    }
}

impl OpenPort {
    fn connection(&self, socket: OwnedFd, remote_addr: SocketAddr) -> std::io::Result<Connection> {
        let stream = tokio::net::TcpStream::from_std(socket.into())?;
        // A Unix socket has no such option.
        _ = stream.set_nodelay(true);
        Ok(Connection {
            stream,
            remote_addr,
            #[cfg(feature = "tls")]
            tls: self.tls.clone(),
        })
    }
}

/// Waits for connections and their handlers, then for what those left running: defers and child coroutines.
async fn drain(counters: &Counters) {
    while counters.connections.load(Relaxed) + counters.running.load(Relaxed) > 0 {
        tokio::time::sleep(DRAIN_INTERVAL).await;
    }
    Timer::clear_all();
    while co::stats().coroutine_num > 1 {
        tokio::time::sleep(DRAIN_INTERVAL).await;
    }
}

/// Waits even if the application cancels this coroutine, as it does when it cancels all of `co::list`.
fn wait_for(mut event: impl AsyncFnMut()) {
    while co::wait(event()).is_err() {}
}

/// Clears this thread's timers and unwinds its other coroutines, so that their defers run.
pub(crate) fn end_other_coroutines() {
    Timer::clear_all();
    for id in co::list() {
        co::cancel_unwind(id);
    }
}
