//! What a MySQL pool and its server report about themselves.

use std::{collections::HashMap, ops::Deref, sync::atomic::Ordering::Relaxed};

use may_swoole_pool::{self as generic, Manager, Metrics, Timing};
use serde::Serialize;

use crate::{Conn, Result, manager::Server};

/// A snapshot of a [`Pool`](crate::Pool). It dereferences to, and serializes together with, the figures of the
/// [generic pool](generic::Stats): `stats.idle`, `stats.waiting` and so on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The address of the server that the figures are for.
    pub server: String,
    #[serde(flatten)]
    connections: generic::Stats,
    /// Connections that were reset because a borrower left state.
    pub resets: u64,
    /// Reads that were sent again after a lost connection.
    pub retries: u64,
    /// Reads that were sent on a shared connection.
    pub shared_reads: u64,
    /// The writes that carried them. Each counts as one acquire.
    pub shared_batches: u64,
    /// The time from sending a borrower's statement to the end of its reply.
    pub query: Timing,
    /// The same figures for each replica.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replicas: Vec<Stats>,
}

impl Stats {
    /// The figures in Prometheus's text format, for a `/metrics` route. Each has the labels `server` and `role`.
    pub fn prometheus(&self) -> String {
        let mut metrics = Metrics::default();
        self.add_to(&mut metrics);
        metrics.to_string()
    }

    /// Adds the figures to those of other pools.
    pub fn add_to(&self, metrics: &mut Metrics) {
        let replicas = self.replicas.iter().map(|replica| (replica, "replica"));
        for (stats, role) in std::iter::once((self, "primary")).chain(replicas) {
            metrics.pool(stats, role);
            metrics.figure("resets_total", "Connections reset after a borrower.", stats.resets);
            metrics.figure("retries_total", "Reads sent again after a lost connection.", stats.retries);
            metrics.figure("shared_reads_total", "Reads sent on a shared connection.", stats.shared_reads);
            metrics.figure("shared_batches_total", "Writes that carried shared reads.", stats.shared_batches);
            metrics.timing("query_seconds", "How long a statement takes.", stats.query);
        }
    }

    pub(crate) fn of(server: &Server) -> Self {
        let activity = &server.manager().activity;
        Self {
            server: server.manager().name(),
            connections: server.stats(),
            resets: activity.resets.load(Relaxed),
            retries: activity.retries.load(Relaxed),
            shared_reads: activity.shared_reads.load(Relaxed),
            shared_batches: activity.shared_batches.load(Relaxed),
            query: activity.query_timing(),
            replicas: Vec::new(),
        }
    }

    pub(crate) fn with_replicas(self, replicas: Vec<Self>) -> Self {
        Self { replicas, ..self }
    }
}

impl Deref for Stats {
    type Target = generic::Stats;

    fn deref(&self) -> &generic::Stats {
        &self.connections
    }
}

/// The server's own view of its connections, from all clients.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct ServerStats {
    /// `Threads_connected`
    pub threads_connected: u64,
    /// `Threads_running`
    pub threads_running: u64,
    /// `Aborted_connects`
    pub aborted_connects: u64,
    /// `max_connections`
    pub max_connections: u64,
}

impl ServerStats {
    pub(crate) fn read(conn: &Conn) -> Result<Self> {
        let sql =
            "SHOW GLOBAL STATUS WHERE Variable_name IN ('Threads_connected', 'Threads_running', 'Aborted_connects')";
        let status: HashMap<String, u64> = conn.query(sql)?.into_iter().collect();
        let value = |name| status.get(name).copied().unwrap_or(0);
        Ok(Self {
            threads_connected: value("Threads_connected"),
            threads_running: value("Threads_running"),
            aborted_connects: value("Aborted_connects"),
            max_connections: conn.query_first("SELECT @@max_connections")?.unwrap_or(0),
        })
    }
}
