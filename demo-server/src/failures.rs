//! Failed requests: the latest for the dashboard, and their causes for the log.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde::Serialize;

use crate::reply::Failure;

const KEPT: usize = 5;
const LONGEST_SHOWN: usize = 200;
const LOG_INTERVAL: Duration = Duration::from_secs(1);

static LATEST: Mutex<VecDeque<Failed>> = Mutex::new(VecDeque::new());
static LAST_LOGGED: Mutex<Option<Instant>> = Mutex::new(None);

#[derive(Clone, Serialize)]
pub struct Failed {
    unix_time: u64,
    status: u16,
    request: String,
}

pub fn record(method: &str, path: &str, failure: &Failure) {
    if failure.status.is_server_error() && may_log() {
        eprintln!("{method} {} failed: {}", path.escape_debug(), failure.cause);
    }
    let line = format!("{method} {}", percent_decode_str(path).decode_utf8_lossy());
    let mut latest = LATEST.lock();
    latest.truncate(KEPT - 1);
    latest.push_front(Failed {
        unix_time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        status: failure.status.as_u16(),
        request: line.chars().take(LONGEST_SHOWN).collect(),
    });
}

pub fn latest() -> Vec<Failed> {
    LATEST.lock().iter().cloned().collect()
}

/// An outage fails thousands of requests a second, all for one cause.
fn may_log() -> bool {
    let mut last = LAST_LOGGED.lock();
    let is_due = last.is_none_or(|last| last.elapsed() >= LOG_INTERVAL);
    if is_due {
        *last = Some(Instant::now());
    }
    is_due
}
