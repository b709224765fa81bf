use crate::{
    Error, Result,
    deadlines::{self, Due, Key},
    host,
    registry::{Remote, Site, WORKERS},
    worker::Worker,
};
use slab::Slab;
use std::{
    fmt,
    panic::Location,
    sync::Arc,
    time::{Duration, Instant},
};

/// How soon a firing that found no free coroutine is tried again.
const RETRY: Duration = Duration::from_millis(10);

/// Names a timer. Each worker numbers its own from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimerId {
    worker: u64,
    number: u64,
    /// Its place in the worker's table, which a later timer may take.
    slot: usize,
}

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
/// timers. No call here suspends.
#[derive(Debug)]
pub enum Timer {}

#[derive(Default)]
pub(crate) struct TimerTable {
    pending: Slab<Entry>,
    issued: u64,
}

struct Entry {
    id: TimerId,
    callback: Callback,
    site: Site,
    /// `None` for a delay that never ends.
    key: Option<Key>,
    exec_count: u64,
    is_late: bool,
}

enum Callback {
    Once(Box<dyn FnOnce() + Send>),
    Every(Duration, Arc<dyn Fn(TimerId) + Send + Sync>),
}

impl TimerTable {
    pub(crate) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    fn get(&mut self, id: TimerId) -> Option<&mut Entry> {
        self.pending.get_mut(id.slot).filter(|entry| entry.id == id)
    }

    fn remove(&mut self, id: TimerId) -> Option<Entry> {
        self.get(id)?;
        Some(self.pending.remove(id.slot))
    }
}

impl Timer {
    /// Calls `f` once, after `delay`.
    ///
    /// # Errors
    /// `Misuse` outside [`run`](crate::run).
    #[track_caller]
    pub fn after(delay: Duration, f: impl FnOnce() + Send + 'static) -> Result<TimerId> {
        add(delay, Callback::Once(Box::new(f)), Location::caller())
    }

    /// Calls `f` with the timer's id every `interval`, until the timer is cleared.
    ///
    /// A call that waits may overlap the next. Ticks that a busy worker missed are dropped.
    ///
    /// # Errors
    /// `Misuse` outside [`run`](crate::run), or for an interval under 1 ms.
    #[track_caller]
    pub fn tick(interval: Duration, f: impl Fn(TimerId) + Send + Sync + 'static) -> Result<TimerId> {
        if interval < Duration::from_millis(1) {
            return Err(Error::misuse(format_args!("a tick needs an interval of at least 1 ms, not {interval:?}")));
        }
        add(interval, Callback::Every(interval, Arc::new(f)), Location::caller())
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

fn add(delay: Duration, callback: Callback, site: Site) -> Result<TimerId> {
    let worker = Worker::required("a Timer")?;
    let mut timers = worker.remote.timers.lock();
    timers.issued += 1;
    let id = TimerId { worker: worker.remote.id, number: timers.issued, slot: timers.pending.vacant_key() };
    let key = deadlines::after(delay).map(|at| plan(&worker, id, at));
    timers.pending.insert(Entry { id, callback, site, key, exec_count: 0, is_late: false });
    Ok(id)
}

fn plan(worker: &Worker, id: TimerId, at: Instant) -> Key {
    worker.add_deadline(at, Due::Timer(id))
}

pub(crate) fn fire(worker: &Worker, id: TimerId, due: Instant) {
    let mut timers = worker.remote.timers.lock();
    let Some(entry) = timers.get(id) else { return };
    let site = entry.site;
    let fiber = match worker.reserve() {
        Ok(fiber) => fiber,
        Err(error) => {
            entry.key = Some(plan(worker, id, Instant::now() + RETRY));
            let was_late = std::mem::replace(&mut entry.is_late, true);
            drop(timers);
            if !was_late {
                host::warn(format_args!("timer {id}, set at {site}, is delayed: {error}"));
            }
            return;
        }
    };
    if let Callback::Every(interval, tick) = &entry.callback {
        let (tick, now) = (tick.clone(), Instant::now());
        let next = if due + *interval > now { due + *interval } else { now + *interval };
        entry.key = Some(plan(worker, id, next));
        drop(timers);
        worker.launch_root(&fiber, move || tick(id), site);
        if let Some(entry) = worker.remote.timers.lock().get(id) {
            entry.exec_count += 1;
        }
    } else if let Some(Entry { callback: Callback::Once(once), .. }) = timers.remove(id) {
        drop(timers);
        worker.launch_root(&fiber, once, site);
    }
}

impl fmt::Display for TimerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}
