//! One thread accepts connections and deals them out, because the kernel's own sharing is uneven and would let a second
//! server bind the same port.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use may_swoole_runtime::host::{self, Throttle};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;

use super::worker::{Accepted, Counted};
use crate::ServerHandle;
use crate::idle::IdleConnections;
use crate::listener::Listener;

/// The pause after a failed accept, which leaves the connection queued and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

struct Acceptor {
    server: ServerHandle,
    inboxes: Vec<UnboundedSender<Accepted>>,
    last_worker: AtomicUsize,
    warnings: Throttle,
}

/// Accepts on every port until the server stops, and then closes them.
pub(super) async fn accept(listeners: Vec<Listener>, server: ServerHandle, inboxes: Vec<UnboundedSender<Accepted>>) {
    let acceptor = Arc::new(Acceptor { server, inboxes, last_worker: AtomicUsize::new(0), warnings: Throttle::new() });
    let ports = listeners.into_iter().enumerate();
    let mut tasks: JoinSet<_> = ports.map(|(port, listener)| acceptor.clone().accept_on(port, listener)).collect();
    acceptor.server.stopping().await;
    tasks.shutdown().await;
}

impl Acceptor {
    async fn accept_on(self: Arc<Self>, port: usize, listener: Listener) {
        let shared = &self.server.0;
        let idle = self.server.protocol_state::<IdleConnections>();
        loop {
            let (socket, remote_addr) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    self.warnings.warn(format_args!("cannot accept a connection, and will keep trying: {error}"));
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            let limit = shared.settings.max_connections;
            if (0..self.inboxes.len()).map(|worker| self.load(worker)).sum::<usize>() >= limit && !idle.evict_one() {
                shared.refused.fetch_add(1, Relaxed);
                self.warnings.warn(format_args!("closing new connections: max_connections ({limit}) is reached"));
                continue;
            }
            let worker = self.next_worker();
            shared.accepted.fetch_add(1, Relaxed);
            let counted = Counted::new(&shared.workers[worker]);
            _ = self.inboxes[worker].send(Accepted { port, socket, remote_addr, counted });
        }
    }

    fn load(&self, worker: usize) -> usize {
        self.server.0.workers[worker].connections.load(Relaxed)
    }

    /// The worker with the fewest connections, unless it is blocked. Among equals, each in turn.
    fn next_worker(&self) -> usize {
        let (last, count) = (self.last_worker.load(Relaxed), self.inboxes.len());
        let is_stuck = |worker: usize| host::is_stuck(self.server.0.workers[worker].loop_id.load(Relaxed));
        let next = (1..=count)
            .map(|step| (last + step) % count)
            .min_by_key(|&worker| (is_stuck(worker), self.load(worker)))
            .unwrap_or(0);
        self.last_worker.store(next, Relaxed);
        next
    }
}
