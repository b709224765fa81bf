//! A fiber is a stack that carries one coroutine after another.

use super::{
    deadlines::Alarm,
    registry::{Record, Remote},
    spans::Spans,
    suspend::{Limit, Wait},
    worker::Worker,
};
use crate::{Error, Hooks, Id, Result, hook_flags, sys::Stack};
use crossbeam_utils::atomic::AtomicCell;
use std::{
    any::Any,
    cell::{Cell, RefCell},
    panic::{self, AssertUnwindSafe, Location},
    rc::Rc,
    sync::Arc,
    task::Waker,
};

/// What a coroutine returned. Boxing `()` allocates nothing.
pub(crate) type Value = Box<dyn Any + Send>;
pub(crate) type Job = Box<dyn FnOnce() -> Value>;

pub(crate) fn job<T: Send + 'static>(f: impl FnOnce() -> T + 'static) -> Job {
    Box::new(move || Box::new(f()))
}

/// How a cancel ends a wait.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Interrupt {
    Fail,
    Unwind,
}

/// How far a cancel reaches the present wait. Nothing may unwind through a function of libc.
#[derive(Clone, Copy, Default)]
pub(crate) enum Shield {
    #[default]
    None,
    /// A cancel fails the wait. One that asks to unwind stays pending.
    Unwinding,
    /// A cancel stays pending.
    Full,
}

pub(crate) struct Fiber {
    pub(crate) stack: Rc<Stack>,
    pub(crate) stack_size: usize,
    pub(crate) record: Arc<Record>,
    pub(crate) waker: Waker,
    pub(crate) job: Cell<Option<Job>>,
    /// Whether the creator is still inside `go`, and so will take `outcome` itself.
    pub(crate) launching: Cell<bool>,
    pub(crate) outcome: Cell<Option<Result<Value>>>,
    pub(crate) defers: RefCell<Vec<Box<dyn FnOnce()>>>,
    /// Values kept past the defers if the body ends without another wait.
    held: RefCell<Vec<Value>>,
    in_defers: Cell<bool>,
    pub(crate) indexed: Cell<bool>,
    pub(crate) queued: Cell<bool>,
    /// Set while the fiber must keep the thread, as when it polls a future.
    pub(crate) no_switch: Cell<bool>,
    pub(crate) waiting: Cell<Option<Wait>>,
    pub(crate) alarm: Alarm,
    pub(crate) interrupt: Cell<Option<Interrupt>>,
    pub(crate) was_canceled: Cell<bool>,
    pub(crate) shield: Cell<Shield>,
    pub(crate) limit: Cell<Limit>,
    pub(crate) hooks: Cell<Hooks>,
    /// The address of the `std` lock for which the coroutine was last suspended.
    pub(crate) last_lock: Cell<usize>,
    /// Counts the hooked calls on sockets that a cancel or a timeout has ended.
    pub(crate) abandoned_calls: Cell<u32>,
    pub(crate) spans: Spans,
}

impl Fiber {
    pub(crate) fn new(worker: Arc<Remote>, slot: usize, stack_size: usize) -> std::io::Result<Rc<Self>> {
        let record = Arc::new(Record {
            worker,
            slot,
            id: AtomicCell::new(None),
            parent: AtomicCell::new(None),
            site: AtomicCell::new(Location::caller()),
            label: AtomicCell::new(None),
            links: Default::default(),
        });
        Ok(Rc::new(Self {
            stack: Stack::new(stack_size, Self::main)?,
            stack_size,
            waker: record.clone().into(),
            record,
            job: Cell::default(),
            launching: Cell::default(),
            outcome: Cell::default(),
            defers: RefCell::default(),
            held: RefCell::default(),
            in_defers: Cell::default(),
            indexed: Cell::default(),
            queued: Cell::default(),
            no_switch: Cell::default(),
            waiting: Cell::default(),
            alarm: Alarm::default(),
            interrupt: Cell::default(),
            was_canceled: Cell::default(),
            shield: Cell::default(),
            limit: Cell::default(),
            hooks: Cell::default(),
            last_lock: Cell::default(),
            abandoned_calls: Cell::default(),
            spans: Spans::default(),
        }))
    }

    /// The fiber of the calling coroutine.
    #[inline]
    pub(crate) fn current() -> Option<Rc<Self>> {
        Worker::current()?.running().filter(|fiber| fiber.id().is_some())
    }

    pub(crate) fn id(&self) -> Option<Id> {
        self.record.id()
    }

    /// The cancel that the present wait must act on.
    #[inline]
    pub(crate) fn take_interrupt(&self) -> Option<Interrupt> {
        match (self.interrupt.get()?, self.shield.get()) {
            (_, Shield::Full) => None,
            (Interrupt::Unwind, Shield::Unwinding) => Some(Interrupt::Fail),
            _ => self.interrupt.take(),
        }
    }

    /// Runs jobs until it is resumed without one, or the worker has no use for another idle fiber.
    fn main() {
        let worker = Worker::current().expect("a fiber runs on its worker");
        let fiber = worker.running().expect("this fiber is running");
        while let Some(job) = fiber.job.take() {
            hook_flags::set_active(Some(fiber.hooks.get()));
            let outcome = catch(job);
            fiber.finish(&worker, outcome);
            if !worker.keep_idle(&fiber) {
                break;
            }
            fiber.stack.suspend();
        }
        worker.forget(&fiber);
    }

    /// Drops `value` after the defers, or at the body's next wait if there is one.
    pub(crate) fn hold_past_defers(&self, value: impl Any + Send) {
        if !self.in_defers.get() && !self.defers.borrow().is_empty() {
            self.held.borrow_mut().push(Box::new(value));
        }
    }

    pub(crate) fn release_held(&self) {
        if !self.held.borrow().is_empty() && !self.in_defers.get() {
            self.no_switch.set(true);
            self.held.take();
            self.no_switch.set(false);
        }
    }

    // Not inlined, so that its locals do not deepen the stack of every waiting coroutine.
    #[inline(never)]
    fn finish(&self, worker: &Worker, mut outcome: Result<Value>) {
        self.in_defers.set(true);
        let (id, end) = loop {
            let defer = self.defers.borrow_mut().pop();
            let cleaned = if let Some(defer) = defer {
                catch(defer)
            } else {
                let mut links = self.record.links.lock();
                if links.context.is_none() && self.held.borrow().is_empty() {
                    let id = self.id();
                    self.record.id.store(None);
                    break (id, links.end.take());
                }
                let values = (links.context.take(), self.held.take());
                drop(links);
                catch(|| drop(values))
            };
            if let (Err(error), Ok(_)) = (cleaned, &outcome) {
                let value = std::mem::replace(&mut outcome, Err(error));
                let _ = catch(|| drop(value));
            }
        };
        hook_flags::set_active(None);
        worker.count_ended(self, id);

        let mut outcome = Some(outcome);
        if self.launching.get() {
            self.outcome.set(outcome.take());
        }
        if end.is_some() || outcome.is_some() {
            // This drops a result that nobody joins, which runs the user's code in a coroutine that has ended.
            self.no_switch.set(true);
            let _ = catch(move || end.map(|end| end.announce(outcome).for_each(|joiner| joiner.queue())));
            self.no_switch.set(false);
        }
        self.in_defers.set(false);
        self.interrupt.set(None);
        self.was_canceled.set(false);
        self.last_lock.set(0);
        if self.record.label.load().is_some() {
            self.record.label.store(None);
        }
    }
}

/// Calls `f`, and turns a panic into an error.
pub(crate) fn catch<T>(f: impl FnOnce() -> T) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(f)).map_err(Error::from_panic)
}
