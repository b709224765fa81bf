//! What all threads of a running server share.

use std::any::Any;
use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use dashmap::DashMap;
use may_swoole_runtime::{self as co, host};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;

use crate::outbox::Outbox;
use crate::routes::{Registry, RouteStats};
use crate::settings::Settings;
use crate::supervisor::child;
use crate::task_group::TaskGroup;
use crate::task_queue::TaskQueue;
use crate::{ConnectionId, Error, Result};

/// The steps of a server's life, in order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Phase {
    Serving,
    /// After a reload: another process accepts, and open connections get a moment for the request that may be on its way.
    Retiring,
    /// Nothing new is accepted, idle connections close, and running work finishes.
    Draining,
    /// Whatever is left is dropped, and workers run their stop callback.
    Stopping,
    Stopped,
}

/// One worker's counts, on cache lines of their own.
#[derive(Default)]
#[repr(align(128))]
pub struct Counters {
    pub(crate) connections: AtomicUsize,
    /// The runtime's name for the worker.
    pub(crate) loop_id: AtomicU64,
    /// Requests or messages so far.
    pub requests: AtomicU64,
    /// Their handlers that are running. A stop waits for these.
    pub running: AtomicUsize,
}

pub(crate) struct Shared {
    pub settings: Settings,
    pub workers: Box<[Arc<Counters>]>,
    pub accepted: AtomicU64,
    pub refused: AtomicU64,
    pub ports_closed: AtomicBool,
    pub tasks: Arc<TaskQueue>,
    /// One for each TCP connection.
    pub outboxes: DashMap<ConnectionId, Arc<Outbox>>,
    last_connection_id: AtomicU64,
    /// One value of each type that a protocol has asked for.
    protocol_states: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    local_addrs: Vec<SocketAddr>,
    start_time: SystemTime,
    phase: watch::Sender<Phase>,
    /// When `phase` left `Serving`. It is read without a lock.
    stop_time: OnceLock<SystemTime>,
}

/// A running server. Clones are cheap, and work from any thread.
#[derive(Clone)]
pub struct ServerHandle(pub(crate) Arc<Shared>);

/// A server's counts, under Swoole's names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// When the server started, in seconds since 1970.
    pub start_time: u64,
    /// How many workers there are.
    pub worker_num: usize,
    /// Open connections.
    pub connection_num: usize,
    /// Open connections on each worker.
    pub worker_connection_num: Vec<usize>,
    /// Connections accepted so far.
    pub accept_count: u64,
    /// Accepted connections that have closed.
    pub close_count: u64,
    /// Connections turned away at `max_connections`.
    pub abort_count: u64,
    /// HTTP requests and TCP packets so far, running ones included.
    pub request_count: u64,
    /// Their handlers that are running.
    pub concurrency: usize,
    /// How many task workers there are.
    pub task_worker_num: usize,
    /// Tasks that are waiting or running.
    pub tasking_num: usize,
    /// Live coroutines in the process. Each of the server's threads keeps one of its own.
    pub coroutine_num: usize,
    /// The sum of each thread's highest count of coroutines.
    pub coroutine_peak_num: usize,
    /// The routes that have had a request, on all ports, in the order of their paths.
    pub routes: Vec<RouteStats>,
}

impl ServerHandle {
    pub(crate) fn new(local_addrs: Vec<SocketAddr>, settings: Settings) -> Self {
        Self(Arc::new(Shared {
            workers: (0..settings.workers).map(|_| Arc::default()).collect(),
            accepted: AtomicU64::new(0),
            refused: AtomicU64::new(0),
            last_connection_id: AtomicU64::new(0),
            protocol_states: Mutex::default(),
            local_addrs,
            start_time: SystemTime::now(),
            phase: watch::Sender::new(Phase::Serving),
            ports_closed: AtomicBool::new(false),
            stop_time: OnceLock::new(),
            tasks: Arc::new(TaskQueue::new(settings.task_queue_size)),
            outboxes: DashMap::new(),
            settings,
        }))
    }

    /// The address of the first port, with the real port number if it was given 0.
    pub fn local_addr(&self) -> SocketAddr {
        // A server under a test client has no port.
        self.0.local_addrs.first().copied().unwrap_or(SocketAddr::from(([0, 0, 0, 0], 0)))
    }

    /// The addresses of all ports, in the order in which they were added. That of a Unix socket is `0.0.0.0:0`.
    pub fn local_addrs(&self) -> &[SocketAddr] {
        &self.0.local_addrs
    }

    /// Begins a graceful shutdown, as SIGTERM does. It does not wait, so a handler may call it.
    pub fn shutdown(&self) {
        self.advance(Phase::Draining);
    }

    /// Whether a shutdown has begun. An endless stream should end when it has.
    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.0.stop_time.get().is_some()
    }

    /// Calls `wait`, and cancels what it waits for when a shutdown begins. Returns `None` then, or if one has begun.
    ///
    /// This is how a process waits for its next piece of work: `while let Some(job) = server.until_stopping(|| ...)?`.
    /// It cancels as `co::cancel` does, so it needs a coroutine, and a result that has arrived is never lost.
    pub fn until_stopping<T, E>(
        &self,
        wait: impl FnOnce() -> std::result::Result<T, E>,
    ) -> std::result::Result<Option<T>, E> {
        if self.is_stopping() {
            return Ok(None);
        }
        let Some(caller) = co::id() else { return wait().map(Some) };
        let was_canceled = Arc::new(AtomicBool::new(false));
        let (server, canceled) = (self.clone(), was_canceled.clone());
        let watcher = tokio::spawn(async move {
            server.stopping().await;
            canceled.store(true, Relaxed);
            co::cancel(caller);
        });
        scopeguard::defer!(watcher.abort());
        let outcome = wait();
        if !was_canceled.load(Relaxed) {
            return outcome.map(Some);
        }
        // A cancel that came too late for `wait` would fail the caller's next wait.
        _ = host::check_interrupt();
        Ok(outcome.ok())
    }

    /// Asks the supervisor for a reload, as SIGUSR1 does, and does not wait. It is `Misuse` without a supervisor.
    pub fn reload(&self) -> Result<()> {
        let child = child::get()
            .ok_or_else(|| Error::misuse("a reload needs a supervisor: call `server::supervise()` first in `main`"))?;
        child.ask_for_reload();
        Ok(())
    }

    /// The current counts.
    pub fn stats(&self) -> Stats {
        let workers = || self.0.workers.iter();
        let worker_connection_num: Vec<_> = workers().map(|worker| worker.connections.load(Relaxed)).collect();
        let connection_num = worker_connection_num.iter().sum();
        let accept_count = self.0.accepted.load(Relaxed);
        let coroutines = co::process_stats();
        Stats {
            start_time: self.0.start_time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
            worker_num: self.0.workers.len(),
            connection_num,
            worker_connection_num,
            accept_count,
            close_count: accept_count.saturating_sub(connection_num as u64),
            abort_count: self.0.refused.load(Relaxed),
            request_count: workers().map(|worker| worker.requests.load(Relaxed)).sum(),
            concurrency: workers().map(|worker| worker.running.load(Relaxed)).sum(),
            task_worker_num: self.0.settings.task_workers,
            tasking_num: self.0.tasks.unfinished(),
            coroutine_num: coroutines.coroutine_num,
            coroutine_peak_num: coroutines.coroutine_peak_num,
            routes: self.protocol_state::<Registry>().stats(),
        }
    }

    /// Moves on to a later phase, never back.
    pub(crate) fn advance(&self, next: Phase) {
        self.0.stop_time.get_or_init(SystemTime::now);
        self.0.phase.send_if_modified(|phase| *phase < next && std::mem::replace(phase, next) < next);
    }

    pub(crate) fn stop_time(&self) -> Option<SystemTime> {
        self.0.stop_time.get().copied()
    }

    pub(crate) fn has_reached(&self, phase: Phase) -> bool {
        *self.0.phase.borrow() >= phase
    }

    pub(crate) async fn reached(&self, phase: Phase) {
        _ = self.0.phase.subscribe().wait_for(|current| *current >= phase).await;
    }
}

// For protocols.
#[doc(hidden)]
impl ServerHandle {
    /// Ends when a shutdown begins.
    pub fn stopping(&self) -> impl Future<Output = ()> {
        self.reached(Phase::Retiring)
    }

    /// Ends when idle connections should close. After a reload that is a moment later than `stopping`.
    pub fn closing(&self) -> impl Future<Output = ()> {
        self.reached(Phase::Draining)
    }

    pub fn counters(&self, worker: usize) -> Arc<Counters> {
        self.0.workers[worker].clone()
    }

    pub fn new_task_group(&self) -> TaskGroup {
        TaskGroup::new(self.0.settings.task_workers > 0)
    }

    pub fn next_connection_id(&self) -> ConnectionId {
        ConnectionId(self.0.last_connection_id.fetch_add(1, Relaxed) + 1)
    }

    /// The server's one `T`, which all ports of a protocol share.
    pub fn protocol_state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut states = self.0.protocol_states.lock();
        states.iter().find_map(|state| state.clone().downcast().ok()).unwrap_or_else(|| {
            let state = Arc::<T>::default();
            states.push(state.clone());
            state
        })
    }

    /// This server under the handle type of a protocol's crate, which adds that protocol's calls.
    pub fn to<H: From<Self>>(&self) -> H {
        self.clone().into()
    }
}

impl fmt::Debug for ServerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerHandle").field("local_addrs", &self.0.local_addrs).finish_non_exhaustive()
    }
}
