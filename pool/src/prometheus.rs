//! The pool's figures in Prometheus's text format.

use std::fmt::Write;

use crate::{Stats, Timing};

/// A name, its help text and its value.
type Figure = (&'static str, &'static str, fn(&Stats) -> u64);
/// A name suffix, extra labels and a value.
type Sample = (&'static str, String, f64);

impl Stats {
    /// The figures in Prometheus's text format, for a `/metrics` route. Each has the label `server`.
    pub fn prometheus(&self) -> String {
        let mut text = String::new();
        let mut family = |name: &str, kind: &str, help: &str, samples: &dyn Fn(&Self) -> Vec<Sample>| {
            let _ = writeln!(text, "# HELP may_swoole_pool_{name} {help}\n# TYPE may_swoole_pool_{name} {kind}");
            for (stats, role) in std::iter::once((self, "primary")).chain(self.replicas.iter().map(|s| (s, "replica")))
            {
                let server = stats.server.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
                for (suffix, labels, value) in samples(stats) {
                    let _ = writeln!(
                        text,
                        r#"may_swoole_pool_{name}{suffix}{{server="{server}",role="{role}"{labels}}} {value}"#
                    );
                }
            }
        };
        let plain: [Figure; 13] = [
            ("max_size", "The most connections that the pool may have.", |s| s.max_size as u64),
            ("size", "Open connections.", |s| s.size as u64),
            ("idle", "Connections ready to be lent.", |s| s.idle as u64),
            ("in_use", "Connections that are borrowed.", |s| s.in_use as u64),
            ("waiting", "Callers waiting for a connection.", |s| s.waiting as u64),
            ("opened_total", "Connections opened.", |s| s.opened),
            ("connect_failures_total", "Attempts to connect that failed.", |s| s.connect_failures),
            ("acquire_timeouts_total", "Callers that gave up waiting.", |s| s.acquire_timeouts),
            ("refusals_total", "Callers refused without waiting.", |s| s.refusals),
            ("resets_total", "Connections reset after a borrower.", |s| s.resets),
            ("retries_total", "Reads sent again after a lost connection.", |s| s.retries),
            ("shared_reads_total", "Reads sent on a shared connection.", |s| s.shared_reads),
            ("shared_batches_total", "Writes that carried shared reads.", |s| s.shared_batches),
        ];
        for (name, help, value) in plain {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            family(name, kind, help, &|stats| vec![("", String::new(), value(stats) as f64)]);
        }
        family("closed_total", "counter", "Connections closed.", &closed_by_reason);
        family("acquire_seconds", "summary", "The wait for a connection.", &|stats| summary(stats.acquire));
        family("hold_seconds", "summary", "How long a connection is held.", &|stats| summary(stats.hold));
        family("query_seconds", "summary", "How long a statement takes.", &|stats| summary(stats.query));
        text
    }
}

fn closed_by_reason(stats: &Stats) -> Vec<Sample> {
    let closed = stats.closed;
    let reasons = [
        ("dead", closed.dead),
        ("broken", closed.broken),
        ("idle", closed.idle),
        ("lifetime", closed.lifetime),
        ("retired", closed.retired),
    ];
    reasons.map(|(reason, count)| ("", format!(r#",reason="{reason}""#), count as f64)).into()
}

fn summary(timing: Timing) -> Vec<Sample> {
    let quantiles = [(0.5, timing.p50), (0.95, timing.p95), (0.99, timing.p99)];
    let quantiles = quantiles.map(|(rank, time)| ("", format!(r#",quantile="{rank}""#), time.as_secs_f64()));
    let totals = [("_sum", String::new(), timing.total.as_secs_f64()), ("_count", String::new(), timing.count as f64)];
    quantiles.into_iter().chain(totals).collect()
}
