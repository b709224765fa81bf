//! The scheduler of one thread: which coroutine runs, which are ready, and which stacks are free.

use super::{
    deadlines::{Deadlines, Due, Key},
    fiber::{self, Fiber, Interrupt, Job},
    origin::Site,
    poller::Poller,
    registry::{NO_SLOT, Remote},
    spans::{self, Spans},
};
use crate::{Error, ErrorKind, Hooks, Id, Result, config, hook_flags, sys};
use rustix::event::epoll::EventFlags;
use slab::Slab;
use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::VecDeque,
    io,
    os::fd::BorrowedFd,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::Waker,
    thread,
    time::{Duration, Instant},
};

/// Idle fibers that a worker keeps however long they go unused.
const WARM_FIBERS: usize = 32;
/// How long any more of them may go unused.
const IDLE_FIBER_LIFE: Duration = Duration::from_secs(5);
/// Stacks beyond the users' limit for the background worker, which cleans up after them.
const BACKGROUND_STACKS: usize = 256;

/// Stacks mapped by all workers.
static STACKS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static WORKER: RefCell<Option<Rc<Worker>>> = const { RefCell::new(None) };
}

pub(crate) struct Worker {
    pub(crate) remote: Arc<Remote>,
    /// Has the same keys as `Records::by_slot`.
    pub(crate) fibers: RefCell<Slab<Rc<Fiber>>>,
    running: RefCell<Option<Rc<Fiber>>>,
    pub(crate) ready: RefCell<VecDeque<usize>>,
    pub(crate) deadlines: RefCell<Deadlines>,
    idle: RefCell<Vec<Rc<Fiber>>>,
    /// While a trim is due, the fewest idle fibers since it was planned.
    unused: Cell<Option<usize>>,
    /// The task that resumes ready coroutines, and whether it is sure to look again.
    pub(crate) driver: OnceCell<Waker>,
    pub(crate) driver_due: Cell<bool>,
    /// Wakes `run` to see whether all work has ended.
    pub(crate) runner: OnceCell<Waker>,
    pub(crate) deadlock: OnceCell<Error>,
    /// How often a deadlock with `std` locks in it has been unwound.
    pub(crate) unwindings: Cell<u8>,
    /// The hooks of a coroutine that has no parent.
    pub(crate) hooks: Cell<Hooks>,
    /// Made for the first hooked call that waits.
    pub(crate) poller: RefCell<Option<Poller>>,
    /// The signals that the thread blocks outside signal handlers.
    pub(crate) blocked_signals: u64,
}

impl Worker {
    /// Makes this thread a worker until the guard is dropped.
    pub(crate) fn install(remote: Arc<Remote>) -> impl std::ops::Deref<Target = Rc<Self>> {
        let worker = Rc::new(Self {
            remote,
            fibers: RefCell::default(),
            running: RefCell::default(),
            ready: RefCell::default(),
            deadlines: RefCell::default(),
            idle: RefCell::default(),
            unused: Cell::default(),
            driver: OnceCell::new(),
            driver_due: Cell::new(true),
            runner: OnceCell::new(),
            deadlock: OnceCell::new(),
            unwindings: Cell::default(),
            hooks: Cell::default(),
            poller: RefCell::default(),
            blocked_signals: sys::blocked_signals(),
        });
        WORKER.set(Some(worker.clone()));
        scopeguard::guard(worker, |worker| {
            worker.unmap_idle(usize::MAX);
            WORKER.set(None);
        })
    }

    // Never inlined: a coroutine of `may`'s scheduler changes thread, and must not reuse a thread-local's address.
    #[inline(never)]
    pub(crate) fn current() -> Option<Rc<Self>> {
        WORKER.try_with(|worker| worker.borrow().clone()).ok().flatten()
    }

    /// The calling thread's worker, for a `call` that cannot do without.
    #[inline]
    pub(crate) fn required(call: &str) -> Result<Rc<Self>> {
        Self::current().ok_or_else(|| Self::missing(call))
    }

    pub(crate) fn missing(call: &str) -> Error {
        Error::misuse(format_args!("{call} works only in a coroutine: call it inside co::run"))
    }

    #[inline]
    pub(crate) fn running(&self) -> Option<Rc<Fiber>> {
        self.running.borrow().clone()
    }

    pub(crate) fn running_id(&self) -> Option<Id> {
        self.running.borrow().as_ref()?.id()
    }

    pub(crate) fn fiber(&self, slot: usize) -> Option<Rc<Fiber>> {
        self.fibers.borrow().get(slot).cloned()
    }

    /// A fiber for a new coroutine.
    #[inline]
    pub(crate) fn reserve(&self) -> Result<Rc<Fiber>> {
        let max = config::max_coroutine();
        if self.remote.live.get() >= max as u64 && !self.remote.is_background {
            return Err(Error::new(ErrorKind::Limit, format_args!("max_coroutine ({max}) is reached")));
        }
        let mut idle = self.idle.borrow_mut();
        let fiber = idle.pop_if(|fiber| fiber.stack_size == config::stack_size());
        self.unused.set(self.unused.get().map(|unused| unused.min(idle.len())));
        drop(idle);
        fiber.map_or_else(|| self.map_fiber(), Ok)
    }

    #[cold]
    fn map_fiber(&self) -> Result<Rc<Fiber>> {
        // Any that are left have an outdated size.
        self.unmap_idle(usize::MAX);
        let max = config::max_stacks() + if self.remote.is_background { BACKGROUND_STACKS } else { 0 };
        let slot = self.fibers.borrow().vacant_key();
        let fiber = if STACKS.fetch_add(1, Ordering::Relaxed) < max {
            let (size, _paused) = (config::stack_size(), hook_flags::pause());
            config::check_stack_limit(size).and_then(|()| {
                Fiber::new(self.remote.clone(), slot, size)
                    .map_err(|error| format!("cannot map a coroutine stack: {error}"))
            })
        } else {
            Err(format!("max_coroutine is reached: vm.max_map_count allows {max} coroutines in this process"))
        };
        let fiber = fiber.map_err(|message| {
            STACKS.fetch_sub(1, Ordering::Relaxed);
            Error::new(ErrorKind::Limit, message)
        })?;
        self.fibers.borrow_mut().insert(fiber.clone());
        self.remote.records.lock().by_slot.insert(fiber.record.clone());
        Ok(fiber)
    }

    /// Starts `job` on a reserved fiber, with the caller's span and hooks, and runs it until it first waits.
    #[inline]
    pub(crate) fn launch_child(&self, fiber: &Rc<Fiber>, id: Id, job: Job, site: Site) {
        if spans::are_in_use() {
            fiber.spans.inherit();
        }
        let (parent, hooks) = match &*self.running.borrow() {
            Some(parent) => (parent.id(), parent.hooks.get()),
            None => (None, self.hooks.get()),
        };
        fiber.hooks.set(hooks);
        self.launch(fiber, id, job, parent, site);
    }

    #[inline]
    fn launch(&self, fiber: &Rc<Fiber>, id: Id, job: Job, parent: Option<Id>, site: Site) {
        fiber.job.set(Some(job));
        fiber.record.parent.store(parent);
        fiber.record.site.store(site);
        fiber.record.id.store(Some(id));
        self.remote.last_id.set(id.get());
        self.remote.peak.set(self.remote.live.add(1).max(self.remote.peak.get()));
        if thread::panicking() {
            // `thread::panicking` is per thread, so the new coroutine would see it too.
            self.index(fiber);
            self.schedule(fiber.record.slot);
        } else {
            self.enter(fiber);
        }
    }

    /// Starts a parentless coroutine whose result nobody takes.
    pub(crate) fn launch_root(&self, fiber: &Rc<Fiber>, job: impl FnOnce() + 'static, site: Site) {
        fiber.hooks.set(self.hooks.get());
        self.launch(fiber, Id::next(self.remote.is_background), fiber::job(job), None, site);
    }

    /// Runs a suspended fiber until it suspends again.
    #[inline]
    pub(crate) fn enter(&self, fiber: &Rc<Fiber>) {
        let _paused = hook_flags::pause();
        let outer_spans = Spans::default();
        let had_spans = spans::are_in_use();
        if had_spans {
            outer_spans.save();
            fiber.spans.restore();
        }
        let outer = self.running.replace(Some(fiber.clone()));
        let outer_slot = outer.as_ref().map_or(NO_SLOT, |outer| {
            self.index(outer);
            outer.record.slot
        });
        self.publish_switch(fiber.record.slot);
        fiber.stack.resume();
        self.publish_switch(outer_slot);
        self.running.replace(outer);
        if had_spans || spans::are_in_use() {
            fiber.spans.save();
            if fiber.id().is_none() {
                fiber.spans.clear();
            }
            outer_spans.restore();
        }
    }

    fn publish_switch(&self, slot: usize) {
        self.remote.running.store(slot, Ordering::Release);
        self.remote.switches.add(1);
    }

    /// Keeps a coroutine findable by id while it does not have the thread.
    #[inline]
    pub(crate) fn index(&self, fiber: &Fiber) {
        if !fiber.indexed.get()
            && let Some(id) = fiber.id()
        {
            fiber.indexed.set(true);
            self.remote.records.lock().by_id.insert(id, fiber.record.slot);
        }
    }

    /// Queues a coroutine for the driver.
    pub(crate) fn schedule(&self, slot: usize) {
        if self.fibers.borrow().get(slot).is_some_and(|fiber| !fiber.queued.replace(true)) {
            self.ready.borrow_mut().push_back(slot);
            self.wake_driver();
        }
    }

    /// Runs a coroutine before returning, if the caller is a coroutine that may give up the thread. Queues it if not.
    #[inline]
    pub(crate) fn run_now(&self, slot: usize) {
        let may_switch = self.running.borrow().as_ref().is_some_and(|caller| !caller.no_switch.get());
        match self.fiber(slot) {
            Some(fiber) if may_switch && fiber.waiting.get().is_some() && !thread::panicking() => self.enter(&fiber),
            _ => self.schedule(slot),
        }
    }

    /// Ends the wait of coroutine `id`. False if it has ended or is not suspended.
    pub(crate) fn interrupt(&self, slot: usize, id: Id, interrupt: Interrupt) -> bool {
        let Some(fiber) = self.fiber(slot).filter(|fiber| fiber.id() == Some(id) && fiber.stack.is_suspended()) else {
            return false;
        };
        fiber.interrupt.set(fiber.interrupt.get().max(Some(interrupt)));
        self.run_now(slot);
        true
    }

    /// Has the coroutine in `slot` woken once `fd` is ready.
    pub(crate) fn watch(&self, fd: BorrowedFd<'_>, interest: EventFlags, slot: usize) -> io::Result<()> {
        match &mut *self.poller.borrow_mut() {
            Some(poller) => poller.watch(fd, interest, slot),
            none => {
                // Only a turn of the driver subscribes it to the new poller.
                self.remote.call(|_| {});
                none.insert(Poller::new()?).watch(fd, interest, slot)
            }
        }
    }

    pub(crate) fn add_deadline(&self, at: Instant, due: Due) -> Key {
        self.change_deadlines(|deadlines| deadlines.insert(at, due))
    }

    pub(crate) fn set_alarm(&self, fiber: &Fiber, at: Instant) {
        self.change_deadlines(|deadlines| deadlines.set_alarm(&fiber.alarm, fiber.record.slot, at));
    }

    fn change_deadlines<T>(&self, change: impl FnOnce(&mut Deadlines) -> T) -> T {
        let mut deadlines = self.deadlines.borrow_mut();
        let result = change(&mut deadlines);
        if deadlines.needs_arming() {
            self.wake_driver();
        }
        result
    }

    fn wake_driver(&self) {
        if !self.driver_due.replace(true)
            && let Some(driver) = self.driver.get()
        {
            driver.wake_by_ref();
        }
    }

    pub(crate) fn wake_runner(&self) {
        if let Some(runner) = self.runner.get() {
            runner.wake_by_ref();
        }
    }

    pub(crate) fn count_ended(&self, fiber: &Fiber, id: Option<Id>) {
        if fiber.indexed.replace(false)
            && let Some(id) = id
        {
            self.remote.records.lock().by_id.remove(&id);
        }
        if self.remote.live.add(-1) == 0 {
            self.wake_runner();
        }
    }

    /// Keeps a fiber for reuse, unless other workers may need its share of the process's stacks.
    pub(crate) fn keep_idle(&self, fiber: &Rc<Fiber>) -> bool {
        let mut idle = self.idle.borrow_mut();
        if idle.len() >= WARM_FIBERS {
            if STACKS.load(Ordering::Relaxed) > config::max_stacks() / 2 {
                return false;
            }
            if self.unused.get().is_none() {
                self.plan_trim(idle.len());
            }
        }
        idle.push(fiber.clone());
        true
    }

    #[cold]
    fn plan_trim(&self, idle: usize) {
        self.unused.set(Some(idle));
        let trim = |worker: &Self| {
            worker.unmap_idle(worker.unused.take().unwrap_or(0).saturating_sub(WARM_FIBERS));
            let idle = worker.idle.borrow().len();
            if idle > WARM_FIBERS {
                worker.plan_trim(idle);
            }
        };
        self.add_deadline(Instant::now() + IDLE_FIBER_LIFE, Due::Call(Box::new(trim)));
    }

    /// Ends up to `count` idle fibers, the coldest first.
    fn unmap_idle(&self, count: usize) {
        let count = count.min(self.idle.borrow().len());
        let fibers: Vec<_> = self.idle.borrow_mut().drain(..count).collect();
        fibers.iter().for_each(|fiber| self.enter(fiber));
    }

    /// Removes a fiber that is about to end.
    pub(crate) fn forget(&self, fiber: &Fiber) {
        self.deadlines.borrow_mut().remove_alarm(&fiber.alarm);
        self.fibers.borrow_mut().remove(fiber.record.slot);
        self.remote.records.lock().by_slot.remove(fiber.record.slot);
        STACKS.fetch_sub(1, Ordering::Relaxed);
    }
}
