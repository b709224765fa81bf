//! What all threads of a running server share.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::Serialize;
use tokio::sync::{Semaphore, watch};

use crate::Result;
use crate::server::Callbacks;
use crate::settings::Settings;

/// The steps of a server's life, in order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Phase {
    Serving,
    /// Nothing new is accepted, and running requests finish.
    Draining,
    /// Whatever is left is dropped, and workers run their stop callback.
    Stopping,
    Stopped,
}

/// One worker's counts, on cache lines of their own.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Counters {
    pub connections: AtomicUsize,
    pub requests: AtomicU64,
    pub running: AtomicUsize,
}

pub(crate) struct Shared {
    pub settings: Settings,
    pub callbacks: Callbacks,
    pub workers: Box<[Arc<Counters>]>,
    /// Holds `max_concurrency` permits.
    pub admission: Option<Arc<Semaphore>>,
    pub accepted: AtomicU64,
    pub refused: AtomicU64,
    #[cfg(feature = "tls")]
    pub tls: Option<tokio_rustls::TlsAcceptor>,
    #[cfg(feature = "websocket")]
    pub peers: crate::websocket::Peers,
    local_addr: SocketAddr,
    start_time: SystemTime,
    phase: watch::Sender<Phase>,
    /// Whether `phase` is past `Serving`, readable without a lock.
    is_stopping: AtomicBool,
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
    /// Requests so far, running ones included.
    pub request_count: u64,
    /// Request handlers that are running.
    pub concurrency: usize,
    /// Live coroutines in the process. Each worker keeps one of its own, and so does the server.
    pub coroutine_num: usize,
    /// The sum of each thread's highest count of coroutines.
    pub coroutine_peak_num: usize,
}

impl ServerHandle {
    pub(crate) fn new(local_addr: SocketAddr, settings: Settings, callbacks: Callbacks) -> Result<Self> {
        #[cfg(feature = "static-files")]
        settings.static_files.validate()?;
        Ok(Self(Arc::new(Shared {
            workers: (0..settings.workers).map(|_| Arc::default()).collect(),
            admission: settings.max_concurrency.map(|permits| Arc::new(Semaphore::new(permits))),
            accepted: AtomicU64::new(0),
            refused: AtomicU64::new(0),
            #[cfg(feature = "tls")]
            tls: crate::tls::acceptor(&settings)?,
            #[cfg(feature = "websocket")]
            peers: Default::default(),
            local_addr,
            start_time: SystemTime::now(),
            phase: watch::Sender::new(Phase::Serving),
            is_stopping: AtomicBool::new(false),
            settings,
            callbacks,
        })))
    }

    /// The address that the server listens on, with the real port if it was given 0.
    pub fn local_addr(&self) -> SocketAddr {
        self.0.local_addr
    }

    /// Begins a graceful shutdown, as SIGTERM does. It does not wait, so a handler may call it.
    pub fn shutdown(&self) {
        self.advance(Phase::Draining);
    }

    /// Whether a shutdown has begun. An endless stream should end when it has.
    pub fn is_stopping(&self) -> bool {
        self.0.is_stopping.load(Acquire)
    }

    /// The current counts.
    pub fn stats(&self) -> Stats {
        let workers = || self.0.workers.iter();
        let worker_connection_num: Vec<_> = workers().map(|worker| worker.connections.load(Relaxed)).collect();
        let connection_num = worker_connection_num.iter().sum();
        let accept_count = self.0.accepted.load(Relaxed);
        let coroutines = may_swoole_runtime::process_stats();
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
            coroutine_num: coroutines.coroutine_num,
            coroutine_peak_num: coroutines.coroutine_peak_num,
        }
    }

    /// Moves on to a later phase, never back.
    pub(crate) fn advance(&self, next: Phase) {
        self.0.is_stopping.store(true, Release);
        self.0.phase.send_if_modified(|phase| *phase < next && std::mem::replace(phase, next) < next);
    }

    pub(crate) async fn reached(&self, phase: Phase) {
        _ = self.0.phase.subscribe().wait_for(|current| *current >= phase).await;
    }

    pub(crate) fn stopping(&self) -> impl Future<Output = ()> {
        self.reached(Phase::Draining)
    }
}

impl fmt::Debug for ServerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerHandle").field("local_addr", &self.0.local_addr).finish_non_exhaustive()
    }
}
