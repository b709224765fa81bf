//! A worker's deadlines, in exact order, behind one tokio timer.
//!
//! That timer moves only for a deadline earlier than the one that it is set to. So a timeout on each of many short
//! waits costs no system call. A fiber's entry moves by the same rule, so such a timeout seldom touches the queue.

use super::{timers::TimerId, worker::Worker};
use std::{
    cell::Cell,
    collections::BTreeMap,
    time::{Duration, Instant},
};

/// A deadline, and a number that keeps equal ones first in, first out.
pub(crate) type Key = (Instant, u64);

pub(crate) enum Due {
    /// Look at the [`Alarm`] of the fiber in this slot.
    Alarm(usize),
    Timer(TimerId),
    Call(Box<dyn FnOnce(&Worker)>),
}

/// The timeout of one fiber's waits.
#[derive(Default)]
pub(crate) struct Alarm {
    /// When the present wait times out.
    wanted: Cell<Option<Key>>,
    /// Its entry in the queue, which an earlier wait may have left. Never later than `wanted`.
    queued: Cell<Option<Key>>,
    has_rung: Cell<bool>,
}

impl Alarm {
    pub(crate) fn has_rung(&self) -> bool {
        self.has_rung.get()
    }

    pub(crate) fn turn_off(&self) {
        self.wanted.set(None);
        self.has_rung.set(false);
    }
}

#[derive(Default)]
pub(crate) struct Deadlines {
    queue: BTreeMap<Key, Due>,
    inserted: u64,
    armed: Option<Instant>,
    needs_arming: bool,
}

/// Durations from this one up mean "never", and could overflow an `Instant`.
const NEVER: Duration = Duration::from_secs(30 * 365 * 86_400);

/// `now + duration`, which does not overflow for a duration such as `Duration::MAX`.
#[inline]
pub fn later(now: Instant, duration: Duration) -> Instant {
    now + duration.min(NEVER)
}

/// The time `duration` from now, or `None` if that is as good as never.
pub(crate) fn after(duration: Duration) -> Option<Instant> {
    (duration < NEVER).then(|| Instant::now() + duration)
}

impl Deadlines {
    pub(crate) fn insert(&mut self, at: Instant, due: Due) -> Key {
        let key = self.new_key(at);
        self.put(key, due);
        key
    }

    fn new_key(&mut self, at: Instant) -> Key {
        self.inserted += 1;
        (at, self.inserted)
    }

    fn put(&mut self, key: Key, due: Due) {
        self.queue.insert(key, due);
        self.needs_arming |= self.armed.is_none_or(|armed| key.0 < armed);
    }

    pub(crate) fn remove(&mut self, key: Key) {
        self.queue.remove(&key);
    }

    pub(crate) fn set_alarm(&mut self, alarm: &Alarm, slot: usize, at: Instant) {
        let key = self.new_key(at);
        alarm.wanted.set(Some(key));
        if alarm.queued.get().is_none_or(|queued| key < queued) {
            self.remove_alarm(alarm);
            alarm.queued.set(Some(key));
            self.put(key, Due::Alarm(slot));
        }
    }

    pub(crate) fn remove_alarm(&mut self, alarm: &Alarm) {
        if let Some(key) = alarm.queued.take() {
            self.remove(key);
        }
    }

    /// Whether an alarm whose entry has just come due rings. If it is wanted later, it is queued again.
    pub(crate) fn ring(&mut self, alarm: &Alarm, slot: usize) -> bool {
        let (due, wanted) = (alarm.queued.take(), alarm.wanted.get());
        alarm.has_rung.set(due == wanted);
        if let Some(later) = wanted.filter(|_| due != wanted) {
            alarm.queued.set(wanted);
            self.put(later, Due::Alarm(slot));
        }
        alarm.has_rung()
    }

    pub(crate) fn needs_arming(&self) -> bool {
        self.needs_arming
    }

    pub(crate) fn first(&self) -> Option<Instant> {
        self.queue.first_key_value().map(|(key, _)| key.0)
    }

    pub(crate) fn pop_due(&mut self, now: Instant) -> Option<(Instant, Due)> {
        self.queue.first_entry().filter(|entry| entry.key().0 <= now).map(|entry| (entry.key().0, entry.remove()))
    }

    /// The time to which the caller must set the timer. While a deadline is overdue, arming stays needed.
    pub(crate) fn arm(&mut self, now: Instant) -> Option<Instant> {
        let first = self.first();
        self.needs_arming = first.is_some_and(|first| first <= now);
        self.armed = first.filter(|_| !self.needs_arming);
        self.armed
    }
}
