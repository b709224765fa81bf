//! When to open connections: slowly for a burst, quickly for lasting demand, and sparingly while the server is down.

use std::time::{Duration, Instant};

use may_swoole_runtime::host::later;

use super::{Entry, Job, Ledger, closed_error};
use crate::{Error, ErrorKind, Result};

const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Growth {
    /// How many connects may run beside the first. Each that ends with callers still waiting adds one, so the rate
    /// doubles per connect time, while a burst that the open connections absorb costs a single connect.
    pub extra_connects: usize,
    /// The size that `fill` asked for, until it is reached or a connect fails.
    fill_to: usize,
    /// What ended the last fill early. Unlike `failure`, it outlasts a connect that succeeds after it.
    fill_error: Option<Error>,
    pub failure: Option<Failure>,
}

pub(super) struct Failure {
    pub error: Error,
    backoff: Duration,
    retry_at: Instant,
    /// Until then callers get this failure at once. It covers the next attempt, should that hang as this one did.
    pub trusted_until: Instant,
}

/// A new connection, and how long its peer lets it stay silent.
pub(crate) type Opened<C> = (C, Duration);

impl<C, W> Ledger<C, W> {
    /// The last connect failure, unless an open connection may still work.
    pub fn outage(&self) -> Option<&Error> {
        let error = &self.growth.failure.as_ref()?.error;
        // Borrowed connections may be as dead as the server, but a failure to connect alone does not show that.
        let lent_look_dead = error.kind() == ErrorKind::Unreachable && (self.has_fallback || self.last_one_died);
        (self.size() == 0 || (self.idle.is_empty() && lent_look_dead)).then_some(error)
    }

    pub fn start_fill(&mut self, size: usize, now: Instant) {
        self.growth.fill_to = self.growth.fill_to.max(size);
        (self.growth.failure, self.growth.fill_error) = (None, None);
        self.grow(now);
    }

    /// `None` while a fill is under way.
    pub fn fill_result(&self) -> Option<Result<()>> {
        match &self.growth.fill_error {
            _ if self.is_closed => Some(Err(closed_error())),
            Some(error) => Some(Err(error.clone())),
            None => (self.growth.fill_to == 0).then_some(Ok(())),
        }
    }

    /// Ends a [`Job::Connect`].
    pub fn connected(&mut self, result: Result<Opened<C>>, generation: u64, started: Instant, now: Instant) {
        self.connecting -= 1;
        match result {
            Ok(opened) => self.admit(opened, generation, now),
            Err(error) => self.back_off(error, now - started, now),
        }
        self.grow(now);
    }

    pub(super) fn grow(&mut self, now: Instant) {
        let max_size = self.settings.max_size;
        if self.size() >= self.growth.fill_to.min(max_size) {
            self.growth.fill_to = 0;
        }
        let spare = self.idle.len() + self.in_maintenance;
        let mut wanted = (self.waiters.len())
            .max(self.settings.min_idle.saturating_sub(spare))
            .max(self.growth.fill_to.saturating_sub(self.size()));
        match &self.growth.failure {
            _ if self.is_closed => return,
            Some(failure) if now < failure.retry_at => return,
            Some(failure) if now < failure.trusted_until && self.outage().is_some() => wanted = 1,
            _ => {}
        }
        while self.connecting < wanted.min(1 + self.growth.extra_connects) && self.places_taken() < max_size {
            self.connecting += 1;
            self.jobs.push(Job::Connect { generation: self.generation });
        }
    }

    fn admit(&mut self, (connection, peer_idle_timeout): Opened<C>, generation: u64, now: Instant) {
        self.counts.opened += 1;
        self.growth.failure = None;
        // Connections that were opened together must not expire together.
        let lifetime = self.settings.max_lifetime - self.settings.max_lifetime / 1000 * fastrand::u32(0..100);
        let entry = Entry {
            connection,
            generation,
            expires: later(now, lifetime),
            heartbeat: self.settings.heartbeat.min(peer_idle_timeout / 2),
            check_due: now,
            last_borrowed: now,
            event_loop: u64::MAX,
            cleans_if_idle: false,
            lease: 0,
        };
        self.offer(Box::new(entry), now);
        let demand_lasts = !self.waiters.is_empty() || self.growth.fill_to > self.size();
        self.growth.extra_connects = if demand_lasts { self.growth.extra_connects + 1 } else { 0 };
    }

    fn back_off(&mut self, error: Error, took: Duration, now: Instant) {
        self.counts.connect_failures += 1;
        let earlier = self.growth.failure.as_ref();
        let backoff = earlier.map_or(FIRST_BACKOFF, |failure| LONGEST_BACKOFF.min(failure.backoff * 2));
        let retry_at = now + backoff;
        let fill_error = self.growth.fill_error.take().or_else(|| (self.growth.fill_to > 0).then(|| error.clone()));
        let failure = Failure { error, backoff, retry_at, trusted_until: retry_at + took };
        self.growth = Growth { failure: Some(failure), fill_error, ..Growth::default() };
        if let Some(error) = self.outage().cloned() {
            self.fail_waiters(&error);
        }
    }
}
