//! Durations as operators read them: totals since the start, and percentiles of the recent past.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::{Serialize, Serializer};

const WINDOW: Duration = Duration::from_secs(10);
const LONGEST_MICROS: u64 = 3_600_000_000;

/// How long something takes. The mean and the percentiles cover the last 10 to 20 seconds, and are zero when nothing
/// happened in them. Durations serialize as milliseconds.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// How often it has happened since the pool was built.
    pub count: u64,
    /// The time that all of those took together.
    #[serde(rename = "total_ms", serialize_with = "as_millis")]
    pub total: Duration,
    /// The recent mean.
    #[serde(rename = "mean_ms", serialize_with = "as_millis")]
    pub mean: Duration,
    /// The recent median.
    #[serde(rename = "p50_ms", serialize_with = "as_millis")]
    pub p50: Duration,
    /// The recent 95th percentile.
    #[serde(rename = "p95_ms", serialize_with = "as_millis")]
    pub p95: Duration,
    /// The recent 99th percentile.
    #[serde(rename = "p99_ms", serialize_with = "as_millis")]
    pub p99: Duration,
}

pub(crate) fn as_millis<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_micros() as f64 / 1000.0)
}

/// Gathers the durations behind a [`Timing`].
pub struct Recorder {
    count: u64,
    total: Duration,
    /// Times that round to zero and are not yet in `current`. Nearly every acquire is one, and counting is cheaper.
    zeros: u32,
    current: Histogram<u32>,
    previous: Histogram<u32>,
    window_end: Instant,
}

impl Recorder {
    /// An empty recorder whose first window starts at `now`.
    pub fn new(now: Instant) -> Self {
        let empty = Histogram::new_with_max(LONGEST_MICROS, 2).expect("the bounds are valid");
        Self {
            count: 0,
            total: Duration::ZERO,
            zeros: 0,
            current: empty.clone(),
            previous: empty,
            window_end: now + WINDOW,
        }
    }

    /// Adds the time from `start` to `now`.
    #[inline]
    pub fn record(&mut self, start: Instant, now: Instant) {
        self.rotate(now);
        // Comparing is cheaper than `saturating_duration_since`, and an acquire that did not wait has equal times.
        let took = if now > start { now - start } else { Duration::ZERO };
        self.count += 1;
        self.total += took;
        if took < Duration::from_micros(1) {
            self.zeros += 1;
        } else {
            self.current.saturating_record(took.as_micros() as u64);
        }
    }

    /// The figures as of `now`.
    pub fn timing(&mut self, now: Instant) -> Timing {
        self.rotate(now);
        self.flush_zeros();
        let recent = self.current.clone() + &self.previous;
        let at = |quantile| Duration::from_micros(recent.value_at_quantile(quantile));
        let mean = Duration::from_secs_f64(recent.mean() / 1e6);
        Timing { count: self.count, total: self.total, mean, p50: at(0.5), p95: at(0.95), p99: at(0.99) }
    }

    fn flush_zeros(&mut self) {
        if self.zeros > 0 {
            self.current.saturating_record_n(0, std::mem::take(&mut self.zeros));
        }
    }

    #[inline]
    fn rotate(&mut self, now: Instant) {
        if now < self.window_end {
            return;
        }
        self.flush_zeros();
        std::mem::swap(&mut self.current, &mut self.previous);
        self.current.reset();
        if now >= self.window_end + WINDOW {
            self.previous.reset();
        }
        self.window_end = now + WINDOW;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_forget_the_past_and_totals_do_not() {
        let start = Instant::now();
        let mut recorder = Recorder::new(start);
        for millis in 1..=100 {
            recorder.record(start, start + Duration::from_millis(millis));
        }
        let fresh = recorder.timing(start + WINDOW);
        assert_eq!([fresh.p50, fresh.p95, fresh.p99, fresh.mean].map(|d| d.as_millis()), [50, 95, 99, 50]);
        let old = recorder.timing(start + 3 * WINDOW);
        assert_eq!((old.count, old.total, old.p99), (100, Duration::from_millis(5050), Duration::ZERO));
    }

    #[test]
    fn times_of_zero_count_in_their_own_window() {
        let start = Instant::now();
        let mut recorder = Recorder::new(start);
        let record_zeros = |recorder: &mut Recorder| (0..3).for_each(|_| recorder.record(start, start));
        record_zeros(&mut recorder);
        recorder.record(start, start + Duration::from_millis(1));
        let first = recorder.timing(start);
        assert_eq!((first.count, first.p50, first.p99.as_millis()), (4, Duration::ZERO, 1));

        record_zeros(&mut recorder);
        let late = start + 3 * WINDOW;
        recorder.record(late - Duration::from_millis(1), late);
        assert_eq!(recorder.timing(late).p50.as_millis(), 1);
    }
}
