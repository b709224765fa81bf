//! Counts and latency by route, which a protocol records and the server's statistics show.

mod counters;

use std::time::Duration;

use serde::{Serialize, Serializer};

pub(crate) use self::counters::BOUNDS_MICROS;
use self::counters::Counts;
pub use self::counters::{Registry, RouteCounters};

impl Registry {
    pub(crate) fn stats(&self) -> Vec<RouteStats> {
        self.totals().into_iter().map(|((route, method), counts)| RouteStats::new(method, route, counts)).collect()
    }
}

/// The requests of one route since the start. Durations end at the reply's head, and serialize as milliseconds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct RouteStats {
    /// Its method, or `*` for the requests that match no route.
    pub method: String,
    /// Its path, such as `/users/{id}`, or `*` likewise.
    pub route: String,
    /// Requests that have been answered.
    pub count: u64,
    /// Those with a status from 400 to 499.
    pub client_errors: u64,
    /// Those with a status of 500 or more.
    pub server_errors: u64,
    /// The mean latency.
    #[serde(rename = "mean_ms", serialize_with = "as_millis")]
    pub mean: Duration,
    /// The median, estimated from a histogram.
    #[serde(rename = "p50_ms", serialize_with = "as_millis")]
    pub p50: Duration,
    /// The 95th percentile, likewise.
    #[serde(rename = "p95_ms", serialize_with = "as_millis")]
    pub p95: Duration,
    /// The 99th percentile, likewise.
    #[serde(rename = "p99_ms", serialize_with = "as_millis")]
    pub p99: Duration,
    #[serde(skip)]
    pub(crate) counts: Counts<u64>,
}

impl RouteStats {
    fn new(method: String, route: String, counts: Counts<u64>) -> Self {
        let [p50, p95, p99] = [0.5, 0.95, 0.99].map(|rank| percentile(&counts.buckets, rank));
        let (count, [.., client_errors, server_errors]) = (counts.requests(), counts.classes);
        let mean = Duration::from_micros(counts.total_micros / count.max(1));
        Self { method, route, count, client_errors, server_errors, mean, p50, p95, p99, counts }
    }
}

/// Interpolates within a bucket as Prometheus does. What is slower than the last bound counts as that bound.
fn percentile(buckets: &[u64], rank: f64) -> Duration {
    let mut left = rank * buckets.iter().sum::<u64>() as f64;
    let mut lower = 0;
    for (&count, upper) in buckets.iter().zip(BOUNDS_MICROS) {
        if left <= count as f64 {
            return Duration::from_micros(lower + ((upper - lower) as f64 * left / count as f64).round() as u64);
        }
        (left, lower) = (left - count as f64, upper);
    }
    Duration::from_micros(lower)
}

fn as_millis<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_micros() as f64 / 1000.0)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn workers_add_up_and_percentiles_lie_in_their_buckets() {
        let registry = Registry::default();
        let workers = [(); 2].map(|()| registry.register(vec![("/".into(), "GET".into())]));
        let record = |worker: &Arc<RouteCounters>, times, status, millis| {
            (0..times).for_each(|_| worker.record(0, status, Duration::from_millis(millis)));
        };
        record(&workers[0], 80, 200, 8);
        record(&workers[1], 18, 404, 100);
        record(&workers[1], 2, 999, 60_000);
        let stats = registry.stats().remove(0);
        assert_eq!([stats.count, stats.client_errors, stats.server_errors], [100, 18, 2]);
        let times = [stats.mean, stats.p50, stats.p95, stats.p99].map(|time| time.as_micros());
        assert_eq!(times, [1_224_400, 8_125, 91_667, 10_000_000]);
    }
}
