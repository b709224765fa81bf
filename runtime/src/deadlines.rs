//! A worker's deadlines, in exact order, behind one tokio timer.
//!
//! That timer moves only for a deadline earlier than the one that it is set to. So a timeout on each of many short
//! waits costs no system call.

use crate::worker::Worker;
use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

/// A deadline, and a number that keeps equal ones first in, first out.
pub(crate) type Key = (Instant, u64);

pub(crate) enum Due {
    /// Time out the wait of the fiber in this slot.
    Wake(usize),
    Call(Box<dyn FnOnce(&Worker)>),
}

#[derive(Default)]
pub(crate) struct Deadlines {
    queue: BTreeMap<Key, Due>,
    inserted: u64,
    armed: Option<Instant>,
    needs_arming: bool,
}

/// The time `duration` from now, or `None` if that is as good as never.
pub(crate) fn after(duration: Duration) -> Option<Instant> {
    const NEVER: Duration = Duration::from_secs(30 * 365 * 86_400);
    (duration < NEVER).then(|| Instant::now() + duration)
}

impl Deadlines {
    pub(crate) fn insert(&mut self, at: Instant, due: Due) -> Key {
        self.inserted += 1;
        self.queue.insert((at, self.inserted), due);
        self.needs_arming |= self.armed.is_none_or(|armed| at < armed);
        (at, self.inserted)
    }

    pub(crate) fn remove(&mut self, key: Key) {
        self.queue.remove(&key);
    }

    pub(crate) fn needs_arming(&self) -> bool {
        self.needs_arming
    }

    pub(crate) fn first(&self) -> Option<Instant> {
        self.queue.first_key_value().map(|(key, _)| key.0)
    }

    pub(crate) fn pop_due(&mut self, now: Instant) -> Option<Due> {
        self.queue.first_entry().filter(|entry| entry.key().0 <= now).map(|entry| entry.remove())
    }

    /// The time to which the caller must set the timer. While a deadline is overdue, arming stays needed.
    pub(crate) fn arm(&mut self, now: Instant) -> Option<Instant> {
        let first = self.first();
        self.needs_arming = first.is_some_and(|first| first <= now);
        self.armed = first.filter(|_| !self.needs_arming);
        self.armed
    }
}
