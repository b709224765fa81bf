//! The figures of pools in Prometheus's text format.

use std::fmt::{self, Write};

use crate::{Stats, Timing};

/// The text of a `/metrics` route for several pools. Prometheus wants the samples of one metric together, so their
/// texts cannot just be joined. Add each pool with its statistics' `add_to`, then call `to_string`.
#[derive(Debug, Default)]
pub struct Metrics {
    /// The name of each metric, and its lines so far.
    families: Vec<(&'static str, String)>,
    /// The labels of the pool that is being added.
    labels: String,
}

#[doc(hidden)]
impl Metrics {
    /// Adds the figures that every pool has. Further figures get the same labels.
    pub fn pool(&mut self, stats: &Stats, role: &str) {
        let server = stats.name.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        self.labels = format!(r#"server="{server}",role="{role}""#);
        self.figure("max_size", "The most connections that the pool may have.", stats.max_size as u64);
        self.figure("size", "Open connections.", stats.size as u64);
        self.figure("idle", "Connections ready to be lent.", stats.idle as u64);
        self.figure("in_use", "Connections that are borrowed.", stats.in_use as u64);
        self.figure("waiting", "Callers waiting for a connection.", stats.waiting as u64);
        self.figure("opened_total", "Connections opened.", stats.opened);
        self.figure("connect_failures_total", "Attempts to connect that failed.", stats.connect_failures);
        self.figure("acquire_timeouts_total", "Callers that gave up waiting.", stats.acquire_timeouts);
        self.figure("refusals_total", "Callers refused without waiting.", stats.refusals);
        let closed = stats.closed;
        let reasons = [
            ("dead", closed.dead),
            ("broken", closed.broken),
            ("idle", closed.idle),
            ("lifetime", closed.lifetime),
            ("retired", closed.retired),
        ];
        let samples = reasons.map(|(reason, count)| ("", format!(r#",reason="{reason}""#), count as f64));
        self.add("closed_total", "counter", "Connections closed.", samples);
        self.timing("acquire_seconds", "The wait for a connection.", stats.acquire);
        self.timing("hold_seconds", "How long a connection is held.", stats.hold);
    }

    /// Adds a counter if `name` ends in `_total`, and otherwise a gauge.
    pub fn figure(&mut self, name: &'static str, help: &str, value: u64) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.add(name, kind, help, [("", String::new(), value as f64)]);
    }

    /// Adds a summary.
    pub fn timing(&mut self, name: &'static str, help: &str, timing: Timing) {
        let quantiles = [(0.5, timing.p50), (0.95, timing.p95), (0.99, timing.p99)];
        let quantiles = quantiles.map(|(rank, time)| ("", format!(r#",quantile="{rank}""#), time.as_secs_f64()));
        let totals =
            [("_sum", String::new(), timing.total.as_secs_f64()), ("_count", String::new(), timing.count as f64)];
        self.add(name, "summary", help, quantiles.into_iter().chain(totals));
    }

    /// Each sample is a suffix of the name, further labels and a value.
    fn add(
        &mut self,
        name: &'static str,
        kind: &str,
        help: &str,
        samples: impl IntoIterator<Item = (&'static str, String, f64)>,
    ) {
        let (_, lines) = match self.families.iter().position(|(other, _)| *other == name) {
            Some(place) => &mut self.families[place],
            None => {
                let head = format!("# HELP may_swoole_pool_{name} {help}\n# TYPE may_swoole_pool_{name} {kind}\n");
                self.families.push_mut((name, head))
            }
        };
        for (suffix, labels, value) in samples {
            let _ = writeln!(lines, "may_swoole_pool_{name}{suffix}{{{}{labels}}} {value}", self.labels);
        }
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.families.iter().try_for_each(|(_, lines)| f.write_str(lines))
    }
}

impl Stats {
    /// The figures in Prometheus's text format, for a `/metrics` route. The label `server` is the manager's name.
    pub fn prometheus(&self) -> String {
        let mut metrics = Metrics::default();
        self.add_to(&mut metrics);
        metrics.to_string()
    }

    /// Adds the figures to those of other pools.
    pub fn add_to(&self, metrics: &mut Metrics) {
        metrics.pool(self, "primary");
    }
}
