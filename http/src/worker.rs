//! A worker thread's life: start, serve, drain, stop.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use may_swoole_runtime::{self as co, Timer};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

use crate::handle::{Counters, Phase};
use crate::{Error, Result, ServerHandle, callback, connection};

/// How often a stopping worker looks whether its work has ended. Looking keeps that cost out of every request.
const DRAIN_INTERVAL: Duration = Duration::from_millis(5);

/// What the connections of one worker share. Its reference count changes often, so it shares no cache line.
#[repr(align(128))]
pub(crate) struct Worker {
    pub id: usize,
    pub server: ServerHandle,
    pub counters: Arc<Counters>,
    /// Holds `worker_max_concurrency` permits.
    pub queue: Option<Arc<Semaphore>>,
}

/// A connection on its way to a worker.
pub(crate) struct Accepted {
    pub stream: TcpStream,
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
pub(crate) fn spawn(id: usize, server: &ServerHandle, progress: Progress) -> Result<mpsc::UnboundedSender<Accepted>> {
    let worker = Arc::new(Worker {
        id,
        server: server.clone(),
        counters: server.0.workers[id].clone(),
        queue: server.0.settings.worker_max_concurrency.map(|permits| Arc::new(Semaphore::new(permits))),
    });
    let (sender, inbox) = mpsc::unbounded_channel();
    let main = move || {
        let mut progress = Some(progress);
        let ran = co::run(|| progress.take().map(|progress| worker.live(inbox, progress)));
        if let (Err(error), Some(progress)) = (ran, progress) {
            _ = progress.started.send(Error::start(error));
        }
    };
    std::thread::Builder::new()
        .name(format!("http-worker-{id}"))
        .spawn(main)
        .map_err(|error| Error::start(format_args!("cannot start a worker thread: {error}")))?;
    Ok(sender)
}

impl Worker {
    fn live(
        self: Arc<Self>,
        inbox: mpsc::UnboundedReceiver<Accepted>,
        Progress { started, drained, stopped }: Progress,
    ) {
        let (id, server) = (self.id, self.server.clone());
        let start = callback::run_at_start("on_worker_start", move || (server.0.callbacks.worker_start)(&server, id));
        let has_started = start.map_err(|error| started.send(error)).is_ok();
        drop(started);

        let mut connections = tokio::spawn(self.clone().take_connections(inbox));
        wait_for(async || self.server.stopping().await);
        wait_for(async || {
            tokio::select! {
                () = self.drain() => {}
                () = self.server.reached(Phase::Stopping) => {}
            }
        });
        drop(drained);

        // The loop lives on until all workers are done: their handlers may use a pooled connection that it drives.
        wait_for(async || _ = (&mut connections).await);
        end_other_coroutines();
        if has_started {
            let server = self.server.clone();
            callback::run_at_stop("on_worker_stop", move || (server.0.callbacks.worker_stop)(&server, id));
        }
        drop(stopped);
        wait_for(async || self.server.reached(Phase::Stopped).await);
        end_other_coroutines();
    }

    async fn take_connections(self: Arc<Self>, mut inbox: mpsc::UnboundedReceiver<Accepted>) {
        let mut connections = JoinSet::new();
        let mut stopping = std::pin::pin!(self.server.reached(Phase::Stopping));
        loop {
            tokio::select! {
                Some(accepted) = inbox.recv() => drop(connections.spawn(connection::serve(self.clone(), accepted))),
                Some(_) = connections.join_next() => {}
                () = &mut stopping => return connections.shutdown().await,
            }
        }
    }

    /// Waits for requests, then for what they left running: defers and child coroutines.
    async fn drain(&self) {
        if let Some(queue) = &self.queue {
            queue.close();
        }
        while self.counters.connections.load(Relaxed) + self.counters.running.load(Relaxed) > 0 {
            tokio::time::sleep(DRAIN_INTERVAL).await;
        }
        Timer::clear_all();
        while co::stats().coroutine_num > 1 {
            tokio::time::sleep(DRAIN_INTERVAL).await;
        }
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
