use crate::{
    Error, Outcome, Result, outcome,
    sched::{
        origin::Site,
        registry::{Remote, WORKERS},
        timers::{Callback, Entry, TimerId, add},
        worker::Worker,
    },
};
use std::{
    panic::Location,
    sync::Arc,
    time::{Duration, Instant},
};

/// A snapshot of a pending timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimerInfo {
    /// The time until it next fires.
    pub remaining: Duration,
    /// How often it has fired. A firing counts once it first waits or ends.
    pub exec_count: u64,
    /// The interval of a tick, or `None` for a timer that fires once.
    pub interval: Option<Duration>,
}

/// Timers on the caller's worker. Each firing is a new parentless coroutine, and [`run`](crate::run) waits for pending
/// timers. A callback may return a `Result`, whose `Err` is logged. No call here suspends.
#[derive(Debug)]
pub enum Timer {}

impl Timer {
    /// Calls `f` once, after `delay`.
    ///
    /// # Errors
    /// `Misuse` outside [`run`](crate::run).
    #[track_caller]
    pub fn after<R: Outcome>(delay: Duration, f: impl FnOnce() -> R + Send + 'static) -> Result<TimerId> {
        let site = Location::caller();
        add(delay, Callback::Once(Box::new(move || report_firing(&f(), site))), site)
    }

    /// Calls `f` with the timer's id every `interval`, until the timer is cleared.
    ///
    /// A call that waits may overlap the next. Ticks that a busy worker missed are dropped.
    ///
    /// # Errors
    /// `Misuse` outside [`run`](crate::run), or for an interval under 1 ms.
    #[track_caller]
    pub fn tick<R: Outcome>(interval: Duration, f: impl Fn(TimerId) -> R + Send + Sync + 'static) -> Result<TimerId> {
        if interval < Duration::from_millis(1) {
            return Err(Error::misuse(format_args!("a tick needs an interval of at least 1 ms, not {interval:?}")));
        }
        let site = Location::caller();
        add(interval, Callback::Every(interval, Arc::new(move |id| report_firing(&f(id), site))), site)
    }

    /// Stops a timer, from any thread. Calls that are under way carry on. False if it has fired or was cleared.
    pub fn clear(id: TimerId) -> bool {
        let take = |remote: &Remote| {
            let mut timers = remote.timers.lock();
            let Entry { key, callback, .. } = timers.remove(id)?;
            let was_last = timers.is_empty();
            drop(timers);
            drop(callback);
            Some(move |worker: &Worker| {
                key.inspect(|key| worker.deadlines.borrow_mut().remove(*key));
                if was_last {
                    worker.wake_runner();
                }
            })
        };
        if let Some(worker) = Worker::current().filter(|worker| worker.remote.id == id.worker) {
            return take(&worker.remote).map(|forget| forget(&worker)).is_some();
        }
        let remote = WORKERS.read().iter().find(|remote| remote.id == id.worker).cloned();
        remote.and_then(|remote| take(&remote).map(|forget| remote.call(forget))).is_some()
    }

    /// Stops all timers of the caller's worker. Sleeping coroutines are not affected.
    pub fn clear_all() {
        Self::list().into_iter().for_each(|id| _ = Self::clear(id));
    }

    /// The pending timers of the caller's worker, oldest first.
    pub fn list() -> Vec<TimerId> {
        let Some(worker) = Worker::current() else { return Vec::new() };
        let mut ids: Vec<_> = worker.remote.timers.lock().pending.iter().map(|(_, entry)| entry.id).collect();
        ids.sort_unstable_by_key(|id| id.number);
        ids
    }

    /// The state of a timer, or `None` if it has fired or was cleared.
    pub fn info(id: TimerId) -> Option<TimerInfo> {
        let workers = WORKERS.read();
        let mut timers = workers.iter().find(|remote| remote.id == id.worker)?.timers.lock();
        let entry = timers.get(id)?;
        Some(TimerInfo {
            remaining: entry.key.map_or(Duration::MAX, |(at, _)| at.saturating_duration_since(Instant::now())),
            exec_count: entry.exec_count,
            interval: match entry.callback {
                Callback::Once(_) => None,
                Callback::Every(interval, _) => Some(interval),
            },
        })
    }
}

fn report_firing(outcome: &impl Outcome, site: Site) {
    outcome::report(outcome, format_args!("the timer that was set at {site}"));
}
