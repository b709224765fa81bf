//! Each worker counts its own requests, and a reader adds the workers up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

/// The upper bounds of the latency histogram. One more bucket takes what is slower.
pub(crate) const BOUNDS_MICROS: [u64; 16] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 10_000_000,
];

/// A route's path and method.
type Name = (String, String);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Counts<N> {
    /// Replies from 1xx to 5xx.
    pub classes: [N; 5],
    pub total_micros: N,
    pub buckets: [N; BOUNDS_MICROS.len() + 1],
}

impl Counts<u64> {
    pub fn requests(&self) -> u64 {
        self.buckets.iter().sum()
    }

    fn add(&mut self, other: &Counts<AtomicU64>) {
        self.total_micros += other.total_micros.load(Relaxed);
        let pairs = self.classes.iter_mut().zip(&other.classes).chain(self.buckets.iter_mut().zip(&other.buckets));
        pairs.for_each(|(sum, count)| *sum += count.load(Relaxed));
    }
}

/// The routes of one port on one worker.
pub struct RouteCounters {
    names: Vec<Name>,
    counts: Vec<Counts<AtomicU64>>,
}

impl RouteCounters {
    /// Only the worker's own thread may call this, which spares it the locked instructions.
    pub fn record(&self, route: usize, status: u16, took: Duration) {
        let add = |counter: &AtomicU64, amount| counter.store(counter.load(Relaxed) + amount, Relaxed);
        let (counts, micros) = (&self.counts[route], took.as_micros() as u64);
        add(&counts.classes[usize::from(status / 100).clamp(1, 5) - 1], 1);
        add(&counts.total_micros, micros);
        add(&counts.buckets[BOUNDS_MICROS.iter().take_while(|&&bound| bound < micros).count()], 1);
    }
}

/// The counters of all ports and workers of a server.
#[derive(Default)]
pub struct Registry(Mutex<Vec<Arc<RouteCounters>>>);

impl Registry {
    /// Adds a worker's counters for one port, whose routes are numbered in the order of `names`.
    pub fn register(&self, names: Vec<Name>) -> Arc<RouteCounters> {
        let counters = Arc::new(RouteCounters { counts: names.iter().map(|_| Counts::default()).collect(), names });
        self.0.lock().push(counters.clone());
        counters
    }

    pub(super) fn totals(&self) -> BTreeMap<Name, Counts<u64>> {
        let all = self.0.lock().clone();
        let mut totals = BTreeMap::<&Name, Counts<u64>>::new();
        for (name, counts) in all.iter().flat_map(|counters| counters.names.iter().zip(&counters.counts)) {
            totals.entry(name).or_default().add(counts);
        }
        let used = totals.into_iter().filter(|(_, counts)| counts.requests() > 0);
        used.map(|(name, counts)| (name.clone(), counts)).collect()
    }
}
