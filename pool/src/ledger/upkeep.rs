//! What the passing of time asks for: heartbeats, expiry and warnings.

use std::time::{Duration, Instant};

use super::{CloseReason, Job, Ledger, Ticket};
use crate::borrower::Owner;

/// A wait this long suggests that a connect hangs, so another may start beside it.
const SLOW_WAIT: Duration = Duration::from_millis(250);
/// A connection that was returned this recently is likely to be borrowed again at once.
const SHORT_PAUSE: Duration = Duration::from_millis(20);
const WAIT_WARNING: Duration = Duration::from_secs(1);

impl<C, W> Ledger<C, W> {
    /// Whether the pool will need another tick.
    pub fn tick(&mut self, now: Instant) -> bool {
        let longest_wait = self.waiters.front().map_or(Duration::ZERO, |waiter| {
            let Ticket(asked, _) = waiter.ticket;
            now.saturating_duration_since(asked)
        });
        if longest_wait >= SLOW_WAIT && self.growth.failure.is_none() {
            self.growth.extra_connects = self.growth.extra_connects.max(self.connecting);
        } else if self.waiters.is_empty() && self.connecting == 0 {
            self.growth.extra_connects = 0;
        }
        if longest_wait >= WAIT_WARNING && self.wait_warnings.allows(now) {
            let text = format!("a caller has waited {longest_wait:.0?} for a connection: {}", self.describe(now));
            self.jobs.push(Job::Warn(text));
        }
        self.report_long_holds(now);
        self.break_deadlock(now);
        self.sweep(now);
        !self.is_closed
    }

    /// Has every idle connection checked before it is lent, because one of their kind has just failed.
    pub fn doubt_idle(&mut self, now: Instant) {
        for entry in &mut self.idle {
            entry.check_due = now;
        }
    }

    pub(super) fn sweep(&mut self, now: Instant) {
        let coldest_first = std::mem::take(&mut self.idle);
        let mut unseen = coldest_first.len();
        for mut entry in coldest_first {
            unseen -= 1;
            let idle_time = now.saturating_duration_since(entry.last_borrowed);
            let unused = idle_time >= self.settings.idle_timeout;
            if self.size() + unseen >= self.settings.max_size {
                self.discard(entry, CloseReason::Retired);
            } else if unused && self.idle.len() + unseen >= self.settings.min_idle {
                self.discard(entry, CloseReason::Idle);
            } else if entry.cleans_if_idle && idle_time >= SHORT_PAUSE && entry.generation == self.generation {
                entry.cleans_if_idle = false;
                self.maintain(Job::Clean(entry));
            } else if let Some(entry) = self.keep_if_usable(entry, now) {
                self.idle.push(entry);
            }
        }
        self.grow(now);
    }

    fn report_long_holds(&mut self, now: Instant) {
        // A client's own loans, as for a blocking pop, are nothing that a user could shorten.
        for (_, lease) in self.leases.iter_mut().filter(|(_, lease)| lease.borrower.owner != Owner::Pool) {
            let held = now.saturating_duration_since(lease.since);
            if held >= self.settings.hold_warning && !lease.reported && self.hold_warnings.allows(now) {
                lease.reported = true;
                let line = lease.borrower.line;
                let text =
                    format!("the connection taken at {}:{} has been held for {held:.0?}", line.file(), line.line());
                self.jobs.push(Job::Warn(text));
            }
        }
    }
}
