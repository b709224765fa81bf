//! A worker thread's life: start, serve, drain, stop.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use may_swoole_runtime as co;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::thread::{self, Progress, wait_for};
use super::{OpenPort, WorkerCallback};
use crate::callback::end_other_coroutines;
use crate::handle::{Counters, Phase};
use crate::port::{Connection, Service, Worker};
use crate::{Result, ServerHandle, callback};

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

/// Starts worker `id`, and returns where to send its connections.
pub(super) fn spawn(
    id: usize,
    server: &ServerHandle,
    plan: Arc<Plan>,
    progress: Progress,
) -> Result<mpsc::UnboundedSender<Accepted>> {
    let worker = Worker { id, server: server.clone(), counters: server.0.workers[id].clone() };
    let (sender, inbox) = mpsc::unbounded_channel();
    thread::spawn(format!("worker-{id}"), server, progress, move |progress| run(&worker, &plan, inbox, progress))?;
    Ok(sender)
}

fn run(worker: &Worker, plan: &Arc<Plan>, inbox: mpsc::UnboundedReceiver<Accepted>, progress: Progress) {
    let Progress { started, drained, stopped } = progress;
    let server = &worker.server;
    worker.counters.loop_id.store(co::host::loop_id(), Relaxed);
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
    if server.has_reached(Phase::Draining) {
        services.iter().for_each(|service| service.drain());
    }
    wait_for(async || {
        tokio::select! {
            () = drain(worker) => {}
            () = server.reached(Phase::Stopping) => {}
        }
    });
    drop(drained);

    // The loop lives on until all workers are done: their handlers may use a pooled connection that it drives.
    wait_for(async || _ = (&mut connections).await);
    thread::name_unfinished(co::id());
    end_other_coroutines();
    if has_started {
        callback::run_apart_logged("on_worker_stop", bound(|plan| &plan.on_stop));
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

/// Waits for connections and their handlers, then for what those left running: defers, child coroutines and tasks.
async fn drain(Worker { server, counters, .. }: &Worker) {
    // Until the ports are closed, a connection may still come.
    thread::until(|| {
        server.0.ports_closed.load(Acquire) && counters.connections.load(Relaxed) + counters.running.load(Relaxed) == 0
    })
    .await;
    thread::drain_coroutines(|| server.0.tasks.unfinished() == 0).await;
}
