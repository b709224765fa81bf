//! The latest failed requests, for the dashboard.

use std::collections::VecDeque;
use std::time::SystemTime;

use may_swoole::http::Failure;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde::Serialize;

const KEPT: usize = 5;
const LONGEST_SHOWN: usize = 200;

static LATEST: Mutex<VecDeque<Failed>> = Mutex::new(VecDeque::new());

#[derive(Clone, Serialize)]
pub struct Failed {
    unix_time: u64,
    status: u16,
    request: String,
}

pub fn record(method: &str, path: &str, failure: &Failure) {
    let line = format!("{method} {}", percent_decode_str(path).decode_utf8_lossy());
    let mut latest = LATEST.lock();
    latest.truncate(KEPT - 1);
    latest.push_front(Failed {
        unix_time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        status: failure.status(),
        request: line.chars().take(LONGEST_SHOWN).collect(),
    });
}

pub fn latest() -> Vec<Failed> {
    LATEST.lock().iter().cloned().collect()
}
