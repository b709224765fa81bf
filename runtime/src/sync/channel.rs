use crate::{
    Error, ErrorKind, Result,
    sched::{
        queue::{Queue, Ticket},
        suspend::{Wait, Waiter, Wakeup, suspend},
    },
};
use parking_lot::Mutex;
use std::{collections::VecDeque, fmt, future::poll_fn, io, sync::Arc, task::Poll, time::Duration};

/// A bounded first in, first out queue. Clones share it, between coroutines, workers and plain threads.
///
/// Waiting consumers and producers are served oldest first. When a coroutine wakes one of its own worker, the woken
/// one runs before the call returns. A wait that fails moves no item.
pub struct Channel<T>(Arc<Mutex<State<T>>>);

/// A snapshot of a [`Channel`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChannelStats {
    /// Callers that wait to pop.
    pub consumer_num: usize,
    /// Callers that wait to push.
    pub producer_num: usize,
    /// Items in the channel.
    pub queue_num: usize,
}

/// A failed push, with the item that was not delivered.
pub struct PushError<T> {
    /// The item.
    pub item: T,
    /// Why the push failed.
    pub error: Error,
}

struct State<T> {
    /// Includes one item for each called consumer, which takes it when it wakes.
    items: VecDeque<T>,
    capacity: usize,
    closed: bool,
    consumers: Queue,
    producers: Queue,
}

/// Who was called by a change, to be woken once the lock is released.
#[must_use]
struct Called(Option<Wakeup>, Option<Wakeup>);

impl Called {
    #[inline]
    fn wake(self, wake: impl Fn(Wakeup)) {
        if let Some(consumer) = self.0 {
            wake(consumer);
        }
        if let Some(producer) = self.1 {
            wake(producer);
        }
    }
}

impl<T> State<T> {
    fn len(&self) -> usize {
        // After a close nothing is promised, so that a consumer who gives up strands no item.
        self.items.len() - if self.closed { 0 } else { self.consumers.called() }
    }

    fn has_room(&self) -> bool {
        self.len() + self.producers.called() < self.capacity
    }

    #[inline]
    fn call_waiters(&mut self) -> Called {
        let consumer = if self.len() > 0 { self.consumers.call_next() } else { None };
        Called(consumer, if self.has_room() { self.producers.call_next() } else { None })
    }
}

/// Leaves the line if a wait ends before its turn, or without using it.
struct Place<'a, T> {
    channel: &'a Channel<T>,
    line: fn(&mut State<T>) -> &mut Queue,
    ticket: Ticket,
}

impl<T> Drop for Place<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(number) = self.ticket {
            let mut state = self.channel.0.lock();
            (self.line)(&mut state).leave(number);
            let called = state.call_waiters();
            drop(state);
            called.wake(Wakeup::queue);
        }
    }
}

impl<T> Channel<T> {
    /// Creates a channel that holds up to `capacity` items. As in Swoole, 0 means 1.
    pub fn new(capacity: usize) -> Self {
        let (consumers, producers) = Default::default();
        let capacity = capacity.max(1);
        Self(Arc::new(Mutex::new(State { items: VecDeque::new(), capacity, closed: false, consumers, producers })))
    }

    /// Adds an item. Suspends while the channel is full.
    ///
    /// # Errors
    /// `Closed`, and otherwise as for [`wait`](crate::wait). The error holds the item.
    pub fn push(&self, item: T) -> Result<(), PushError<T>> {
        self.push_within(item, None)
    }

    /// Like [`push`](Self::push), but fails with `TimedOut` after `timeout`.
    pub fn push_timeout(&self, item: T, timeout: Duration) -> Result<(), PushError<T>> {
        self.push_within(item, Some(timeout))
    }

    /// Like [`push`](Self::push), but fails with `Full` instead of waiting.
    #[inline]
    pub fn try_push(&self, item: T) -> Result<(), PushError<T>> {
        let mut state = self.0.lock();
        if state.closed || !state.has_room() {
            let kind = if state.closed { ErrorKind::Closed } else { ErrorKind::Full };
            return Err(PushError { item, error: kind.into() });
        }
        state.items.push_back(item);
        let called = state.call_waiters();
        drop(state);
        called.wake(Wakeup::run);
        Ok(())
    }

    fn push_within(&self, item: T, timeout: Option<Duration>) -> Result<(), PushError<T>> {
        let mut item = match self.try_push(item) {
            Err(full) if full.kind() == ErrorKind::Full => Some(full.item),
            done => return done,
        };
        let mut place = Place { channel: self, line: |state| &mut state.producers, ticket: None };
        let pushed = suspend(Wait::Peer("Channel::push"), timeout, |waiter| {
            let mut state = self.0.lock();
            let free = state.closed || state.has_room();
            if !state.producers.poll_turn(&mut place.ticket, free, waiter) {
                return Poll::Pending;
            }
            if !state.closed {
                state.items.extend(item.take());
            }
            Poll::Ready(state.call_waiters())
        });
        let error = pushed.map(|called| called.wake(Wakeup::run)).err();
        item.map_or(Ok(()), |item| Err(PushError { item, error: error.map_or(ErrorKind::Closed.into(), Error::from) }))
    }

    /// Takes the oldest item. Suspends while the channel is empty.
    ///
    /// # Errors
    /// `Closed` once the channel is closed and empty, and otherwise as for [`wait`](crate::wait).
    pub fn pop(&self) -> Result<T> {
        self.pop_within(None)
    }

    /// Like [`pop`](Self::pop), but fails with `TimedOut` after `timeout`.
    pub fn pop_timeout(&self, timeout: Duration) -> Result<T> {
        self.pop_within(Some(timeout))
    }

    /// Takes the oldest item, if there is one. Does not wait.
    pub fn try_pop(&self) -> Option<T> {
        let mut state = self.0.lock();
        let item = if state.len() > 0 { state.items.pop_front() } else { None }?;
        let called = state.call_waiters();
        drop(state);
        called.wake(Wakeup::run);
        Some(item)
    }

    /// [`pop`](Self::pop) for async code. An item leaves the channel only when the future returns it.
    ///
    /// A push wakes this future through its `Waker`, and runs nothing inline.
    pub async fn pop_async(&self) -> Result<T> {
        let mut place = self.consumer_place();
        let (item, called) = poll_fn(|cx| self.poll_pop(&mut place.ticket, &Waiter::new(cx.waker()))).await;
        called.wake(Wakeup::queue);
        item.ok_or_else(|| ErrorKind::Closed.into())
    }

    fn pop_within(&self, timeout: Option<Duration>) -> Result<T> {
        let mut place = self.consumer_place();
        let (item, called) =
            suspend(Wait::Peer("Channel::pop"), timeout, |waiter| self.poll_pop(&mut place.ticket, waiter))?;
        called.wake(Wakeup::run);
        item.ok_or_else(|| ErrorKind::Closed.into())
    }

    fn consumer_place(&self) -> Place<'_, T> {
        Place { channel: self, line: |state| &mut state.consumers, ticket: None }
    }

    #[inline]
    fn poll_pop(&self, ticket: &mut Ticket, waiter: &Waiter<'_>) -> Poll<(Option<T>, Called)> {
        let mut state = self.0.lock();
        let free = state.closed || state.len() > 0;
        if state.consumers.poll_turn(ticket, free, waiter) {
            Poll::Ready((state.items.pop_front(), state.call_waiters()))
        } else {
            Poll::Pending
        }
    }

    /// Closes the channel: pushes fail from now on, and pops once the items in it are gone. False if it was closed.
    ///
    /// Waiting producers, and then waiting consumers, fail with `Closed`, oldest first.
    pub fn close(&self) -> bool {
        let mut state = self.0.lock();
        let was_open = !std::mem::replace(&mut state.closed, true);
        let waiters = state.producers.call_all().chain(state.consumers.call_all());
        drop(state);
        waiters.for_each(Wakeup::run);
        was_open
    }

    /// Whether [`close`](Self::close) was called.
    pub fn is_closed(&self) -> bool {
        self.0.lock().closed
    }

    /// The number of items in the channel.
    #[doc(alias = "length")]
    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    /// Whether there is no item to pop.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether there is no room to push.
    pub fn is_full(&self) -> bool {
        !self.0.lock().has_room()
    }

    /// The most items that the channel holds.
    pub fn capacity(&self) -> usize {
        self.0.lock().capacity
    }

    /// The numbers of waiters and items.
    pub fn stats(&self) -> ChannelStats {
        let state = self.0.lock();
        ChannelStats {
            consumer_num: state.consumers.waiting(),
            producer_num: state.producers.waiting(),
            queue_num: state.len(),
        }
    }
}

impl<T> Clone for Channel<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A channel with a capacity of 1.
impl<T> Default for Channel<T> {
    fn default() -> Self {
        Self::new(1)
    }
}

impl<T> fmt::Debug for Channel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Channel").field(&self.stats()).finish()
    }
}

impl<T> PushError<T> {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.error.kind()
    }
}

impl<T> fmt::Debug for PushError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PushError").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<T> fmt::Display for PushError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<T> std::error::Error for PushError<T> {}

impl<T> From<PushError<T>> for Error {
    fn from(failed: PushError<T>) -> Self {
        failed.error
    }
}

impl<T> From<PushError<T>> for io::Error {
    fn from(failed: PushError<T>) -> Self {
        failed.error.into()
    }
}
