//! What a pool reports about itself.

use std::{fmt, time::Duration};

use serde::Serialize;

use crate::timing::{Timing, as_millis};

/// A snapshot of a pool. Counts run from when it was built.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The manager's name, which labels the figures for Prometheus.
    #[serde(skip)]
    pub(crate) name: String,
    /// The most connections that the pool may have.
    pub max_size: usize,
    /// Open connections: those idle, those in use, and those being checked or cleaned.
    pub size: usize,
    /// Connections ready to be lent.
    pub idle: usize,
    /// Connections that are borrowed.
    pub in_use: usize,
    /// Callers waiting for a connection.
    pub waiting: usize,
    /// Connections opened.
    pub opened: u64,
    /// Attempts to connect that failed.
    pub connect_failures: u64,
    /// Connections closed, by reason.
    pub closed: Closed,
    /// Callers that gave up waiting for a connection.
    pub acquire_timeouts: u64,
    /// Callers refused at once, because the queue was full, the server was down or they could never be served.
    pub refusals: u64,
    /// The time from asking for a connection to having it.
    pub acquire: Timing,
    /// The time from having a connection to returning it.
    pub hold: Timing,
    /// The source lines that hold connections now, the longest held first.
    pub holders: Vec<Holder>,
}

/// How many connections were closed for each reason.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Closed {
    /// Found dead while idle.
    pub dead: u64,
    /// Returned broken or in doubt, or could not be cleaned.
    pub broken: u64,
    /// Unused for `idle_timeout`.
    pub idle: u64,
    /// Older than `max_lifetime`.
    pub lifetime: u64,
    /// Ended by `retire`, `resize`, `close` or a failover.
    pub retired: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CloseReason {
    Dead,
    Broken,
    Idle,
    Lifetime,
    Retired,
}

impl Closed {
    pub(crate) fn count(&mut self, reason: CloseReason) {
        *match reason {
            CloseReason::Dead => &mut self.dead,
            CloseReason::Broken => &mut self.broken,
            CloseReason::Idle => &mut self.idle,
            CloseReason::Lifetime => &mut self.lifetime,
            CloseReason::Retired => &mut self.retired,
        } += 1;
    }
}

/// The connections that one source line holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Holder {
    /// The line that took them, as `file:line`.
    pub location: String,
    /// How many it holds.
    pub count: usize,
    /// How long it has held the oldest.
    #[serde(rename = "longest_ms", serialize_with = "as_millis")]
    pub longest: Duration,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} holds {} (the longest for {:.0?})", self.location, self.count, self.longest)
    }
}
