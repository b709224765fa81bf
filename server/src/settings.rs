//! The settings that hold for a whole server, and the checks that every protocol's settings share.

use std::ops::RangeInclusive;
use std::time::Duration;

use may_swoole_runtime::Hooks;

use crate::{Error, Result};

/// The highest value of a count that has no natural limit.
pub const MANY: usize = 1 << 28;

pub struct Settings {
    pub workers: usize,
    pub max_connections: usize,
    pub max_wait_time: Duration,
    pub hook_flags: Hooks,
    pub task_workers: usize,
    pub task_concurrency: usize,
    pub task_queue_size: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            workers: std::thread::available_parallelism().map_or(1, usize::from),
            max_connections: default_max_connections(),
            max_wait_time: Duration::from_secs(3),
            hook_flags: Hooks::empty(),
            task_workers: 0,
            task_concurrency: 1,
            task_queue_size: 10_000,
        }
    }
}

/// The open-file limit, less a share for the application's own files and database connections.
fn default_max_connections() -> usize {
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
    (files - (files / 4).min(512)).min(100_000) as usize
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<()> {
        check_counts([
            ("workers", self.workers, 1..=4096),
            ("max_connections", self.max_connections, 1..=MANY),
            ("task_workers", self.task_workers, 0..=4096),
            ("task_concurrency", self.task_concurrency, 1..=MANY),
            ("task_queue_size", self.task_queue_size, 1..=MANY),
        ])
    }
}

/// Fails with the name of the first setting that is outside its range.
pub fn check_counts(counts: impl IntoIterator<Item = (&'static str, usize, RangeInclusive<usize>)>) -> Result<()> {
    match counts.into_iter().find(|(_, value, range)| !range.contains(value)) {
        Some((name, value, range)) => Err(Error::start(format_args!("{name} is {value}, but must be in {range:?}"))),
        None => Ok(()),
    }
}

/// Fails with the name of the first time limit that is zero.
pub fn check_timeouts(timeouts: impl IntoIterator<Item = (&'static str, Option<Duration>)>) -> Result<()> {
    match timeouts.into_iter().find(|(_, timeout)| *timeout == Some(Duration::ZERO)) {
        Some((name, _)) => Err(Error::start(format_args!("{name} must be longer than zero"))),
        None => Ok(()),
    }
}
