//! A first come, first served line of waiters, kept under its owner's lock.

use super::suspend::{Waiter, Wakeup};
use std::collections::VecDeque;

/// A waiter's place in a [`Queue`]; `None` before it joins and after it leaves.
pub(crate) type Ticket = Option<u64>;

/// A waiter is *called* when its turn comes, and holds that turn until it wakes and leaves. What it was called for
/// stays with the owner meanwhile, so a waiter that gives up loses nothing.
#[derive(Default)]
pub(crate) struct Queue {
    waiting: VecDeque<(u64, Wakeup)>,
    issued: u64,
    called: usize,
}

impl Queue {
    pub(crate) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub(crate) fn called(&self) -> usize {
        self.called
    }

    /// Whether it is this waiter's turn, which ends its stay. A newcomer goes ahead if there is something `free` and
    /// nobody in line; otherwise it joins the line.
    #[inline]
    pub(crate) fn poll_turn(&mut self, ticket: &mut Ticket, free: bool, waiter: &Waiter<'_>) -> bool {
        match *ticket {
            None if free && self.waiting.is_empty() => return true,
            None => {
                self.issued += 1;
                self.waiting.push_back((self.issued, waiter.wakeup()));
                *ticket = Some(self.issued);
            }
            Some(number) => match self.position(number) {
                Some(position) => self.waiting[position].1 = waiter.wakeup(),
                None => {
                    self.called -= 1;
                    *ticket = None;
                    return true;
                }
            },
        }
        false
    }

    /// Gives up a place or a turn.
    pub(crate) fn leave(&mut self, number: u64) {
        match self.position(number) {
            Some(position) => drop(self.waiting.remove(position)),
            None => self.called -= 1,
        }
    }

    #[inline]
    pub(crate) fn call_next(&mut self) -> Option<Wakeup> {
        let (_, wakeup) = self.waiting.pop_front()?;
        self.called += 1;
        Some(wakeup)
    }

    pub(crate) fn call_all(&mut self) -> impl Iterator<Item = Wakeup> + use<> {
        self.called += self.waiting.len();
        std::mem::take(&mut self.waiting).into_iter().map(|(_, wakeup)| wakeup)
    }

    fn position(&self, number: u64) -> Option<usize> {
        self.waiting.binary_search_by_key(&number, |(number, _)| *number).ok()
    }
}
