//! The one primitive that suspends.

use super::{
    deadlines,
    fiber::{Fiber, Interrupt},
    foreign,
    worker::Worker,
};
use crate::{Canceled, Error, ErrorKind, Result, hook_flags};
use std::{
    cell::Cell,
    panic,
    task::{Poll, Waker},
    thread,
    time::{Duration, Instant},
};

/// What a caller waits for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wait {
    Future,
    Time,
    /// Something that only other code of this process can do. Holds the call's name, for reports.
    Peer(&'static str),
}

/// The deadline of the innermost `timeout` block, and whether it has failed a wait.
#[derive(Clone, Copy, Default)]
pub(crate) struct Limit {
    pub(crate) at: Option<Instant>,
    pub(crate) hit: bool,
    /// The block returns its closure's value even if its time ran out.
    pub(crate) keeps_value: bool,
}

/// Calls `f` with the caller's limit.
pub(crate) fn with_limit<R>(f: impl FnOnce(&Cell<Limit>) -> R) -> R {
    match Fiber::current() {
        Some(fiber) => f(&fiber.limit),
        None => foreign::with_limit(f),
    }
}

/// How long one wait may last.
#[derive(Clone, Copy)]
pub(crate) enum Timeout {
    Never,
    After(Duration),
    /// For a caller that has read the clock already.
    At(Instant),
}

impl From<Option<Duration>> for Timeout {
    fn from(duration: Option<Duration>) -> Self {
        duration.map_or(Self::Never, Self::After)
    }
}

/// When a wait gives up: at its own timeout, or at the limit around it.
pub(crate) struct Expiry {
    pub(crate) at: Option<Instant>,
    by_limit: bool,
}

impl Expiry {
    pub(crate) fn new(timeout: Timeout, limit: Limit) -> Self {
        let own = match timeout {
            Timeout::Never => None,
            Timeout::After(duration) => deadlines::after(duration),
            Timeout::At(at) => Some(at),
        };
        let by_limit = limit.at.is_some_and(|limit| own.is_none_or(|own| limit <= own));
        Self { at: if by_limit { limit.at } else { own }, by_limit }
    }

    pub(crate) fn expire(&self, limit: &Cell<Limit>) -> Stop {
        if self.by_limit {
            limit.set(Limit { hit: true, ..limit.get() });
            Stop::Failed(ErrorKind::TimedOut.into())
        } else {
            Stop::Elapsed
        }
    }
}

/// Why a wait ended without a value.
pub(crate) enum Stop {
    /// Its own timeout passed.
    Elapsed,
    Failed(Error),
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Elapsed => ErrorKind::TimedOut.into(),
            Stop::Failed(error) => error,
        }
    }
}

/// The caller of a wait, as a poll sees it.
pub(crate) struct Waiter<'a> {
    pub(crate) waker: &'a Waker,
    /// The worker and slot of one of our coroutines.
    home: Option<(u64, usize)>,
}

impl<'a> Waiter<'a> {
    /// A waiter that is only ever woken through `waker`.
    pub(crate) fn new(waker: &'a Waker) -> Self {
        Self { waker, home: None }
    }

    pub(crate) fn wakeup(&self) -> Wakeup {
        Wakeup { waker: self.waker.clone(), home: self.home }
    }
}

/// The means to end someone's wait.
pub(crate) struct Wakeup {
    waker: Waker,
    home: Option<(u64, usize)>,
}

impl Wakeup {
    pub(crate) fn queue(self) {
        self.waker.wake();
    }

    /// Runs a coroutine of the caller's worker before returning, as Swoole does, so no lock may be held.
    #[inline]
    pub(crate) fn run(self) {
        if let Some((home, slot)) = self.home
            && let Some(worker) = Worker::current().filter(|worker| worker.remote.id == home)
        {
            worker.run_now(slot);
        } else {
            self.queue();
        }
    }
}

#[cold]
pub(crate) fn in_async_code() -> Stop {
    Stop::Failed(Error::misuse(
        "a coroutine call cannot wait inside an async task or a future; use .await there, or start a coroutine",
    ))
}

#[cold]
pub(crate) fn while_unwinding() -> Stop {
    Stop::Failed(Error::misuse("a coroutine cannot wait while it unwinds from a panic; wait in co::defer, not in Drop"))
}

/// Calls `poll` until it is ready, and suspends the caller in between.
///
/// `poll` runs before a timer is made, and again before a timeout or a cancel is reported. If it is ready then, the
/// wait succeeds, and the cancel stays pending for the next wait.
#[inline]
pub(crate) fn suspend<T>(
    wait: Wait,
    timeout: impl Into<Timeout>,
    mut poll: impl FnMut(&Waiter<'_>) -> Poll<T>,
) -> Result<T, Stop> {
    let mut value = None;
    let mut is_ready = |waiter: &Waiter<'_>| poll(waiter).map(|ready| value = Some(ready)).is_ready();
    suspend_until(wait, timeout.into(), &mut is_ready)?;
    Ok(value.expect("the poll was ready"))
}

pub(crate) type IsReady<'a> = &'a mut dyn FnMut(&Waiter<'_>) -> bool;

fn suspend_until(wait: Wait, timeout: Timeout, is_ready: IsReady<'_>) -> Result<(), Stop> {
    let Some(worker) = Worker::current() else {
        return foreign::suspend_until(wait, timeout, is_ready);
    };
    let _paused = hook_flags::pause();
    let Some(fiber) = worker.running().filter(|fiber| !fiber.no_switch.get()) else {
        return without_waiting(wait, is_ready);
    };
    let waiter = Waiter { waker: &fiber.waker, home: Some((worker.remote.id, fiber.record.slot)) };
    let mut is_ready = || {
        fiber.no_switch.set(true);
        scopeguard::defer!(fiber.no_switch.set(false));
        is_ready(&waiter)
    };
    if is_ready() {
        return Ok(());
    }
    if thread::panicking() {
        return Err(while_unwinding());
    }

    let expiry = Expiry::new(timeout, fiber.limit.get());
    if let Some(at) = expiry.at {
        // A loop that ignores its timeouts must not stay ahead of every other deadline.
        worker.set_alarm(&fiber, if fiber.limit.get().hit { Instant::now() } else { at });
    }
    scopeguard::defer!(fiber.alarm.turn_off());
    let dependent = i64::from(expiry.at.is_none() && matches!(wait, Wait::Peer(_)));
    let mut may_retry = wait == Wait::Future;
    fiber.was_canceled.set(false);
    fiber.release_held();
    worker.index(&fiber);
    loop {
        if let Some(interrupt) = fiber.take_interrupt() {
            return Err(interrupted(&fiber, interrupt));
        }
        if fiber.alarm.has_rung() {
            // Once tokio's budget is spent every resource reports pending, so poll again in the next turn.
            if !std::mem::take(&mut may_retry) || tokio::task::coop::has_budget_remaining() {
                return Err(expiry.expire(&fiber.limit));
            }
            worker.schedule(fiber.record.slot);
        }
        fiber.waiting.set(Some(wait));
        worker.remote.dependent.add(dependent);
        fiber.stack.suspend();
        worker.remote.dependent.add(-dependent);
        fiber.waiting.set(None);
        if is_ready() {
            return Ok(());
        }
    }
}

/// Fails as the caller's next wait would at once: for a pending cancel, or a `timeout` block that has run out.
pub fn check_interrupt() -> Result<()> {
    if let Some(fiber) = Fiber::current()
        && let Some(interrupt) = fiber.take_interrupt()
    {
        return Err(interrupted(&fiber, interrupt).into());
    }
    with_limit(|limit| match Expiry::new(Timeout::Never, limit.get()) {
        expiry if expiry.at.is_some_and(|at| at <= Instant::now()) => Err(expiry.expire(limit).into()),
        _ => Ok(()),
    })
}

/// Serves async code, where a channel that has an item still works.
#[cold]
pub(crate) fn without_waiting(wait: Wait, is_ready: IsReady<'_>) -> Result<(), Stop> {
    if wait != Wait::Future && is_ready(&Waiter::new(Waker::noop())) { Ok(()) } else { Err(in_async_code()) }
}

#[cold]
fn interrupted(fiber: &Fiber, interrupt: Interrupt) -> Stop {
    fiber.was_canceled.set(true);
    if interrupt == Interrupt::Unwind && cfg!(panic = "unwind") {
        panic::resume_unwind(Box::new(Canceled));
    }
    Stop::Failed(ErrorKind::Canceled.into())
}
