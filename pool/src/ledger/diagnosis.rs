//! Why a caller gets no connection, and the figures that explain it.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use super::{Job, Ledger, closed_error};
use crate::{
    Error, ErrorKind, Holder, Stats,
    borrower::{Borrower, Owner},
};

impl<C, W> Ledger<C, W> {
    pub fn stats(&mut self, now: Instant) -> Stats {
        Stats {
            max_size: self.settings.max_size,
            size: self.size(),
            idle: self.idle.len(),
            in_use: self.leases.len(),
            waiting: self.waiters.len(),
            acquire: self.acquire_times.timing(now),
            hold: self.hold_times.timing(now),
            holders: self.holders(now),
            ..self.counts.clone()
        }
    }

    pub fn timed_out(&mut self, waited: Duration, now: Instant) -> Error {
        self.counts.acquire_timeouts += 1;
        Error::new(ErrorKind::AcquireTimeout, format!("no connection after {waited:.0?}: {}", self.describe(now)))
    }

    pub fn describe(&self, now: Instant) -> String {
        let (in_use, max_size, waiting) = (self.leases.len(), self.settings.max_size, self.waiters.len());
        let mut parts =
            vec![format!("{in_use} of {max_size} in use, {} connecting, {waiting} waiting", self.connecting)];
        parts.extend(self.holders(now).iter().take(3).map(Holder::to_string));
        parts.extend(self.growth.failure.iter().map(|failure| format!("last connect failure: {}", failure.error)));
        parts.join("; ")
    }

    pub(super) fn refusal(&self, borrower: Borrower, now: Instant) -> Option<Error> {
        if self.is_closed {
            return Some(closed_error());
        }
        if let (Some(error), Some(failure)) = (self.outage(), &self.growth.failure)
            && now < failure.trusted_until
        {
            return Some(error.clone());
        }
        if self.waiters.len() >= self.settings.max_waiters {
            return Some(Error::new(ErrorKind::Overloaded, format!("the queue is full: {}", self.describe(now))));
        }
        let holds_one = self.is_all_lent() && self.is_held_by(borrower);
        (holds_one && self.blocked_holders(Some(borrower.owner)).is_some()).then(|| self.deadlock_error(borrower, now))
    }

    /// Fails one waiter if no holder can ever go on. A parent joins its child only after the child has begun to wait,
    /// so [`Self::refusal`] cannot see that case.
    pub(super) fn break_deadlock(&mut self, now: Instant) {
        if !self.waiters.is_empty()
            && self.is_all_lent()
            && let Some(blocker) = self.blocked_holders(None)
            && let Some(place) = self.waiters.iter().position(|waiter| waiter.borrower.owner == blocker)
            && let Some(waiter) = self.waiters.remove(place)
        {
            self.counts.refusals += 1;
            self.jobs.push(Job::Answer(waiter.mailbox, Err(self.deadlock_error(waiter.borrower, now))));
        }
    }

    pub fn is_held_by(&self, borrower: Borrower) -> bool {
        self.leases.iter().any(|(_, lease)| lease.borrower.owner == borrower.owner)
    }

    fn is_all_lent(&self) -> bool {
        self.leases.len() >= self.settings.max_size
    }

    /// If every holder depends on a waiter (or on the newcomer), one of those that they depend on.
    fn blocked_holders(&self, newcomer: Option<Owner>) -> Option<Owner> {
        fn blocker(owner: Owner, waiting: &HashSet<Owner>, seen: &mut HashSet<Owner>) -> Option<Owner> {
            if waiting.contains(&owner) {
                return Some(owner);
            }
            seen.insert(owner).then(|| owner.joined())?.into_iter().find_map(|child| blocker(child, waiting, seen))
        }
        let waiting = self.waiters.iter().map(|waiter| waiter.borrower.owner).chain(newcomer);
        let waiting = waiting.filter(|owner| *owner != Owner::Pool).collect();
        let mut blockers =
            self.leases.iter().map(|(_, lease)| blocker(lease.borrower.owner, &waiting, &mut HashSet::new()));
        blockers.try_fold(None, |_, blocker| blocker.map(Some))?
    }

    fn deadlock_error(&self, borrower: Borrower, now: Instant) -> Error {
        let (file, line) = (borrower.line.file(), borrower.line.line());
        let message = format!(
            "the acquire at {file}:{line} can never succeed, because every holder is itself waiting for a connection: {}",
            self.describe(now)
        );
        Error::new(ErrorKind::WouldDeadlock, message)
    }

    fn holders(&self, now: Instant) -> Vec<Holder> {
        let mut by_line = HashMap::<_, (usize, Duration)>::new();
        for (_, lease) in &self.leases {
            let (count, longest) = by_line.entry((lease.borrower.line.file(), lease.borrower.line.line())).or_default();
            *count += 1;
            *longest = now.saturating_duration_since(lease.since).max(*longest);
        }
        let holder = |((file, line), (count, longest))| Holder { location: format!("{file}:{line}"), count, longest };
        let mut holders: Vec<_> = by_line.into_iter().map(holder).collect();
        holders.sort_by_key(|holder| Reverse(holder.longest));
        holders
    }
}
