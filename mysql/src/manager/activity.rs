//! Counts and timings of the statements that one server gets.

use std::{
    panic::Location,
    sync::atomic::AtomicU64,
    time::{Duration, Instant},
};

use may_swoole_pool::{Timing, driver::Recorder};
use may_swoole_runtime::host::{self, Throttle};
use parking_lot::Mutex;

use crate::statement::Statement;

pub(crate) struct Activity {
    pub resets: AtomicU64,
    pub retries: AtomicU64,
    pub shared_reads: AtomicU64,
    pub shared_batches: AtomicU64,
    query_times: Mutex<Recorder>,
    slow_query: Duration,
    slow_query_warnings: Throttle,
}

impl Activity {
    pub(super) fn new(slow_query: Duration) -> Self {
        Self {
            resets: 0.into(),
            retries: 0.into(),
            shared_reads: 0.into(),
            shared_batches: 0.into(),
            query_times: Mutex::new(Recorder::new(Instant::now())),
            slow_query,
            slow_query_warnings: Throttle::new(),
        }
    }

    pub fn record_query(&self, statement: &Statement, line: &Location<'_>, start: Instant, now: Instant) {
        self.query_times.lock().record(start, now);
        let took = now.saturating_duration_since(start);
        if took >= self.slow_query && self.slow_query_warnings.allows(now) {
            let (file, line, outline) = (line.file(), line.line(), statement.outline());
            host::warn(format_args!("a query under {file}:{line} took {took:.0?}: {outline:?}"));
        }
    }

    pub fn query_timing(&self) -> Timing {
        self.query_times.lock().timing(Instant::now())
    }
}
