//! The pending timers of a worker.

use super::{
    deadlines::{self, Due, Key},
    origin::Site,
    worker::Worker,
};
use crate::{Result, log};
use slab::Slab;
use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

/// How soon a firing that found no free coroutine is tried again.
const RETRY: Duration = Duration::from_millis(10);

/// Names a timer. Each worker numbers its own from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimerId {
    pub(crate) worker: u64,
    pub(crate) number: u64,
    /// Its place in the worker's table, which a later timer may take.
    slot: usize,
}

#[derive(Default)]
pub(crate) struct TimerTable {
    pub(crate) pending: Slab<Entry>,
    issued: u64,
}

pub(crate) struct Entry {
    pub(crate) id: TimerId,
    pub(crate) callback: Callback,
    site: Site,
    /// `None` for a delay that never ends.
    pub(crate) key: Option<Key>,
    pub(crate) exec_count: u64,
    is_late: bool,
}

pub(crate) enum Callback {
    Once(Box<dyn FnOnce() + Send>),
    Every(Duration, Arc<dyn Fn(TimerId) + Send + Sync>),
}

impl TimerTable {
    pub(crate) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub(crate) fn get(&mut self, id: TimerId) -> Option<&mut Entry> {
        self.pending.get_mut(id.slot).filter(|entry| entry.id == id)
    }

    pub(crate) fn remove(&mut self, id: TimerId) -> Option<Entry> {
        self.get(id)?;
        Some(self.pending.remove(id.slot))
    }
}

pub(crate) fn add(delay: Duration, callback: Callback, site: Site) -> Result<TimerId> {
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
                log::warn(format_args!("timer {id}, set at {site}, is delayed: {error}"));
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
