//! Something that happens once.

use super::{
    queue::Queue,
    suspend::{Wait, Wakeup, suspend},
};
use crate::Result;
use parking_lot::Mutex;
use std::{task::Poll, time::Duration};

#[derive(Default)]
pub(crate) struct Event(Mutex<State>);

#[derive(Default)]
struct State {
    is_set: bool,
    waiters: Queue,
}

impl Event {
    pub(crate) fn is_set(&self) -> bool {
        self.0.lock().is_set
    }

    /// Returns the waiters, for the caller to run or to queue.
    pub(crate) fn set(&self) -> impl Iterator<Item = Wakeup> + use<> {
        let mut state = self.0.lock();
        state.is_set = true;
        state.waiters.call_all()
    }

    pub(crate) fn wait(&self, call: &'static str, timeout: Option<Duration>) -> Result<()> {
        Self::wait_all([self], call, timeout)
    }

    pub(crate) fn wait_all<'a>(
        events: impl IntoIterator<Item = &'a Self>,
        call: &'static str,
        timeout: Option<Duration>,
    ) -> Result<()> {
        let mut events = events.into_iter();
        let mut place = scopeguard::guard((events.next(), None), |place| {
            if let (Some(event), Some(number)) = place {
                event.0.lock().waiters.leave(number);
            }
        });
        Ok(suspend(Wait::Peer(call), timeout, |waiter| {
            while let Some(event) = place.0 {
                let state = &mut *event.0.lock();
                if !state.waiters.poll_turn(&mut place.1, state.is_set, waiter) {
                    return Poll::Pending;
                }
                place.0 = events.next();
            }
            Poll::Ready(())
        })?)
    }
}
