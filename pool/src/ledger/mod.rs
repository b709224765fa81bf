//! The pool's bookkeeping: who has which connection, who waits, and what must be done next.
//!
//! It does no I/O and reads no clock. Each method updates the books and leaves [`Job`]s for the caller to carry out
//! once the lock is released. Every place in the pool is in exactly one of `idle`, `leases`, `in_maintenance`, `connecting`
//! and `closing`, or else free.

mod diagnosis;
mod growth;
#[cfg(test)]
mod tests;
mod upkeep;

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use may_swoole_runtime::host::{Throttle, later};
use slab::Slab;

use crate::{
    Condition, Error, ErrorKind, Result, Settings, Stats, borrower::Borrower, stats::CloseReason, timing::Recorder,
};

/// A connection with its dates.
pub(crate) struct Entry<C> {
    pub connection: C,
    generation: u64,
    expires: Instant,
    heartbeat: Duration,
    check_due: Instant,
    last_borrowed: Instant,
    /// The event loop that used it last, where its socket is still registered.
    event_loop: u64,
    cleans_if_idle: bool,
    /// Its key in `leases` while it is lent.
    lease: usize,
}

struct LeaseRecord {
    borrower: Borrower,
    since: Instant,
    reported: bool,
}

/// A place in the queue. It is ordered by the time of the first request, which a retry keeps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(Instant, u64);

struct Waiter<W> {
    ticket: Ticket,
    borrower: Borrower,
    mailbox: W,
}

pub(crate) enum Job<C, W> {
    Connect { generation: u64 },
    Check(Box<Entry<C>>),
    Clean(Box<Entry<C>>),
    Close(Box<Entry<C>>),
    Answer(W, Result<Box<Entry<C>>>),
    Warn(String),
}

/// `C` is the connection, and `W` is how a waiter is reached.
pub(crate) struct Ledger<C, W> {
    pub settings: Settings,
    pub jobs: Vec<Job<C, W>>,
    /// The warmest is last. Empty whenever someone waits.
    idle: Vec<Box<Entry<C>>>,
    leases: Slab<LeaseRecord>,
    waiters: VecDeque<Waiter<W>>,
    in_maintenance: usize,
    pub connecting: usize,
    closing: usize,
    growth: growth::Growth,
    generation: u64,
    next_ticket: u64,
    is_closed: bool,
    /// Whether callers have another pool to turn to, so that failing them is better than making them wait.
    pub has_fallback: bool,
    /// Whether a connection has been found dead or broken since one last worked.
    last_one_died: bool,
    counts: Stats,
    acquire_times: Recorder,
    hold_times: Recorder,
    wait_warnings: Throttle,
    hold_warnings: Throttle,
}

impl<C, W> Ledger<C, W> {
    pub fn new(settings: Settings, now: Instant) -> Self {
        Self {
            settings,
            jobs: Vec::new(),
            idle: Vec::new(),
            leases: Slab::new(),
            waiters: VecDeque::new(),
            in_maintenance: 0,
            connecting: 0,
            closing: 0,
            growth: growth::Growth::default(),
            generation: 0,
            next_ticket: 0,
            is_closed: false,
            has_fallback: false,
            last_one_died: false,
            counts: Stats::default(),
            acquire_times: Recorder::new(now),
            hold_times: Recorder::new(now),
            wait_warnings: Throttle::default(),
            hold_warnings: Throttle::default(),
        }
    }

    /// Open connections that will be lent again.
    pub fn size(&self) -> usize {
        self.idle.len() + self.leases.len() + self.in_maintenance
    }

    pub fn places_taken(&self) -> usize {
        self.size() + self.connecting + self.closing
    }

    /// Lends the warmest idle connection, preferring one on the caller's event loop.
    pub fn lend_idle(
        &mut self,
        borrower: Borrower,
        event_loop: u64,
        asked: Instant,
        now: Instant,
    ) -> Option<Box<Entry<C>>> {
        loop {
            let local = self.idle.iter().rposition(|entry| entry.event_loop == event_loop);
            let entry = self.idle.remove(local.or(self.idle.len().checked_sub(1))?);
            if let Some(entry) = self.keep_if_usable(entry, now) {
                let entry = self.lend(entry, borrower, asked, now);
                if self.idle.len() < self.settings.min_idle {
                    self.grow(now);
                }
                return Some(entry);
            }
        }
    }

    /// Queues a caller for whom [`Self::lend_idle`] had nothing, or says why waiting is pointless.
    pub fn enqueue(&mut self, borrower: Borrower, mailbox: W, asked: Instant, now: Instant) -> Result<Ticket> {
        if let Some(error) = self.refusal(borrower, now) {
            self.counts.refusals += 1;
            self.grow(now);
            return Err(error);
        }
        self.next_ticket += 1;
        let ticket = Ticket(asked, self.next_ticket);
        let place = self.waiters.iter().rposition(|waiter| waiter.ticket < ticket).map_or(0, |before| before + 1);
        self.waiters.insert(place, Waiter { ticket, borrower, mailbox });
        self.grow(now);
        Ok(ticket)
    }

    /// Does nothing if the waiter has been answered already.
    pub fn dequeue(&mut self, ticket: Ticket) {
        if let Ok(place) = self.waiters.binary_search_by_key(&ticket, |waiter| waiter.ticket) {
            self.waiters.remove(place);
        }
    }

    pub fn take_back(&mut self, mut entry: Box<Entry<C>>, condition: Condition, event_loop: u64, now: Instant) {
        self.hold_times.record(self.leases.remove(entry.lease).since, now);
        entry.last_borrowed = now;
        entry.event_loop = event_loop;
        entry.cleans_if_idle = condition == Condition::CleanIfIdle;
        match condition {
            Condition::Clean | Condition::CleanIfIdle => self.offer(entry, now),
            Condition::Dirty => self.maintain(Job::Clean(entry)),
            Condition::Broken => self.discard(entry, CloseReason::Broken),
        }
    }

    /// Undoes a lease whose connection turned out to be dead before the borrower saw it.
    pub fn write_off(&mut self, entry: Box<Entry<C>>) {
        self.leases.remove(entry.lease);
        self.discard(entry, CloseReason::Dead);
    }

    /// Ends a [`Job::Check`] or a [`Job::Clean`].
    pub fn maintained(&mut self, entry: Box<Entry<C>>, failure: Option<CloseReason>, now: Instant) {
        self.in_maintenance -= 1;
        match failure {
            None => self.offer(entry, now),
            Some(reason) => self.discard(entry, reason),
        }
    }

    /// Ends a [`Job::Close`]. The freed place passes to the waiters as a new connection.
    pub fn closed(&mut self, now: Instant) {
        self.closing -= 1;
        self.grow(now);
    }

    /// Replaces every connection: idle ones now, the others as they come back.
    pub fn retire(&mut self, now: Instant) {
        self.generation += 1;
        self.sweep(now);
    }

    pub fn resize(&mut self, max_size: usize, now: Instant) -> Result<()> {
        let settings = self.settings.max_size(max_size).min_idle(self.settings.min_idle.min(max_size));
        settings.validate()?;
        self.settings = settings;
        self.sweep(now);
        Ok(())
    }

    pub fn close(&mut self, now: Instant) {
        self.is_closed = true;
        self.fail_waiters(&closed_error());
        self.retire(now);
    }

    /// Passes a connection that has just worked to the oldest waiter, or else keeps it.
    fn offer(&mut self, mut entry: Box<Entry<C>>, now: Instant) {
        if self.size() >= self.settings.max_size || self.is_closed || entry.generation != self.generation {
            return self.discard(entry, CloseReason::Retired);
        }
        if now >= entry.expires {
            return self.discard(entry, CloseReason::Lifetime);
        }
        self.last_one_died = false;
        entry.check_due = later(now, entry.heartbeat);
        if let Some(Waiter { ticket: Ticket(asked, _), borrower, mailbox }) = self.waiters.pop_front() {
            let entry = self.lend(entry, borrower, asked, now);
            self.jobs.push(Job::Answer(mailbox, Ok(entry)));
        } else {
            // A heartbeat must not make an unused connection look warm, or none would ever time out.
            let colder = self.idle.iter().rposition(|other| other.last_borrowed <= entry.last_borrowed);
            self.idle.insert(colder.map_or(0, |place| place + 1), entry);
        }
    }

    /// Gives back an idle connection if it may be lent as it is, and otherwise deals with it.
    fn keep_if_usable(&mut self, entry: Box<Entry<C>>, now: Instant) -> Option<Box<Entry<C>>> {
        if entry.generation != self.generation {
            self.discard(entry, CloseReason::Retired);
        } else if now >= entry.expires {
            self.discard(entry, CloseReason::Lifetime);
        } else if now >= entry.check_due {
            self.maintain(Job::Check(entry));
        } else {
            return Some(entry);
        }
        None
    }

    fn lend(&mut self, mut entry: Box<Entry<C>>, borrower: Borrower, asked: Instant, now: Instant) -> Box<Entry<C>> {
        self.acquire_times.record(asked, now);
        entry.lease = self.leases.insert(LeaseRecord { borrower, since: now, reported: false });
        entry
    }

    fn maintain(&mut self, job: Job<C, W>) {
        self.in_maintenance += 1;
        self.jobs.push(job);
    }

    fn discard(&mut self, entry: Box<Entry<C>>, reason: CloseReason) {
        self.closing += 1;
        self.last_one_died |= matches!(reason, CloseReason::Dead | CloseReason::Broken);
        self.counts.closed.count(reason);
        self.jobs.push(Job::Close(entry));
    }

    fn fail_waiters(&mut self, error: &Error) {
        self.jobs.extend(self.waiters.drain(..).map(|waiter| Job::Answer(waiter.mailbox, Err(error.clone()))));
    }
}

fn closed_error() -> Error {
    Error::new(ErrorKind::Closed, "the pool is closed")
}
