//! What a handle reports about itself.

use std::{ops::Deref, sync::atomic::Ordering::Relaxed, time::Instant};

use may_swoole_pool::{self as pool, Metrics, Timing};
use serde::Serialize;

use super::Redis;

/// A snapshot of a [`Redis`]. It dereferences to, and serializes together with, the figures of the pool of borrowed
/// connections: `stats.in_use`, `stats.waiting` and so on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stats {
    #[serde(flatten)]
    pool: pool::Stats,
    /// Shared connections that are open.
    pub shared_size: usize,
    /// Calls that await their replies on those.
    pub shared_waiting: usize,
    /// Shared connections opened.
    pub shared_opened: u64,
    /// Attempts to open one that failed.
    pub shared_connect_failures: u64,
    /// Calls that ended with an unknown outcome.
    pub unknown_outcomes: u64,
    /// Commands that a node of the Cluster sent elsewhere.
    pub redirections: u64,
    /// Gaps in subscriptions.
    pub subscription_gaps: u64,
    /// The time that a command or a pipeline takes. Blocking commands are left out.
    pub query: Timing,
}

impl Redis {
    /// The handle's sizes, counts and timings. Never suspends.
    pub fn stats(&self) -> Stats {
        let (counts, links) = (&self.0.server.counts, self.0.shared.open_links());
        let pool = self.0.pool.stats();
        let mut activity = self.0.activity.lock();
        Stats {
            pool,
            shared_size: links.len(),
            shared_waiting: links.iter().map(|link| link.waiting()).sum(),
            shared_opened: counts.shared_opened.load(Relaxed),
            shared_connect_failures: counts.shared_connect_failures.load(Relaxed),
            unknown_outcomes: activity.unknown_outcomes,
            redirections: counts.redirections.load(Relaxed),
            subscription_gaps: counts.subscription_gaps.load(Relaxed),
            query: activity.times.timing(Instant::now()),
        }
    }
}

impl Stats {
    /// The figures in Prometheus's text format, for a `/metrics` route. Each has the labels `server` and `role="redis"`.
    pub fn prometheus(&self) -> String {
        let mut metrics = Metrics::default();
        self.add_to(&mut metrics);
        metrics.to_string()
    }

    /// Adds the figures to those of other pools.
    pub fn add_to(&self, metrics: &mut Metrics) {
        metrics.pool(self, "redis");
        for (name, help, value) in [
            ("shared_size", "Open shared connections.", self.shared_size as u64),
            ("shared_waiting", "Calls awaiting a reply on a shared connection.", self.shared_waiting as u64),
            ("shared_opened_total", "Shared connections opened.", self.shared_opened),
            ("shared_connect_failures_total", "Attempts to open one that failed.", self.shared_connect_failures),
            ("unknown_outcomes_total", "Calls whose reply never came.", self.unknown_outcomes),
            ("redirections_total", "Commands that a Cluster node sent elsewhere.", self.redirections),
            ("subscription_gaps_total", "Gaps in subscriptions.", self.subscription_gaps),
        ] {
            metrics.figure(name, help, value);
        }
        metrics.timing("query_seconds", "How long a statement takes.", self.query);
    }
}

impl Deref for Stats {
    type Target = pool::Stats;

    fn deref(&self) -> &pool::Stats {
        &self.pool
    }
}
