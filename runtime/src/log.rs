//! Warnings.

use crate::hook_flags;
use parking_lot::Mutex;
use std::{
    fmt,
    io::{self, Write},
    time::{Duration, Instant},
};
use tracing::subscriber::NoSubscriber;

/// Emits a `tracing` warning, or prints to stderr when there is no subscriber.
pub fn warn(message: fmt::Arguments<'_>) {
    let _paused = hook_flags::pause();
    if tracing::dispatcher::get_default(|dispatch| dispatch.is::<NoSubscriber>()) {
        // One write keeps the line whole, and a closed stderr must not panic.
        let _ = io::stderr().write_all(format!("may_swoole: warning: {message}\n").as_bytes());
    } else {
        tracing::warn!(target: "may_swoole", "{message}");
    }
}

/// Lets one warning through every ten seconds, so that a lasting fault cannot flood the log.
#[derive(Debug, Default)]
pub struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    const INTERVAL: Duration = Duration::from_secs(10);

    /// A throttle that lets the next warning through.
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Whether a warning may be logged at `now`. If so, it counts as logged.
    pub fn allows(&self, now: Instant) -> bool {
        let mut last = self.0.lock();
        let allowed = last.is_none_or(|last| now >= last + Self::INTERVAL);
        if allowed {
            *last = Some(now);
        }
        allowed
    }

    /// Calls [`warn`] unless it has just done so.
    pub fn warn(&self, message: fmt::Arguments<'_>) {
        if self.allows(Instant::now()) {
            warn(message);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_throttle_opens_once_per_interval() {
        let (start, throttle) = (Instant::now(), Throttle::new());
        let times = [start, start + Throttle::INTERVAL / 2, start + Throttle::INTERVAL];
        assert_eq!(times.map(|now| throttle.allows(now)), [true, false, true]);
    }
}
