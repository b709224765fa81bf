//! A point in time that many threads read.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

/// When something is next due. Reading it takes no lock, because every return of a connection does.
pub(super) struct Schedule {
    origin: Instant,
    due_millis: AtomicU64,
}

impl Schedule {
    pub fn now() -> Self {
        Self { origin: Instant::now(), due_millis: 0.into() }
    }

    pub fn is_due(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.origin).as_millis() as u64 >= self.due_millis.load(Relaxed)
    }

    pub fn postpone(&self, delay: Duration) {
        self.due_millis.store((self.origin.elapsed() + delay).as_millis() as u64, Relaxed);
    }

    pub fn make_due(&self) {
        self.due_millis.store(0, Relaxed);
    }
}
