//! The coroutine that has called a function of libc.

use crate::{
    ErrorKind, Hooks, hook_flags,
    sched::{
        fiber::{Fiber, Interrupt, Shield},
        suspend::{Stop, Timeout, Wait, suspend},
        worker::Worker,
    },
    sys,
};
use rustix::{event::epoll::EventFlags, io::Errno};
use std::{
    os::fd::{AsRawFd, BorrowedFd},
    rc::Rc,
    task::Poll,
    thread,
    time::{Duration, Instant},
};

/// A coroutine that may be suspended where it is. While this exists, further calls of libc are libc's own.
pub(super) struct Caller {
    pub(super) worker: Rc<Worker>,
    pub(super) fiber: Rc<Fiber>,
    hooks: Hooks,
}

/// How a wait that did not fail has ended.
#[derive(PartialEq)]
pub(super) enum Woken {
    Ready,
    Late,
}

/// Whether a coroutine's own code is running with any of `hooks` on.
#[inline]
pub(super) fn has_any(hooks: Hooks) -> bool {
    hook_flags::active().is_some_and(|active| active.intersects(hooks))
}

#[used]
#[unsafe(link_section = ".init_array")]
static PREPARE_FOR_FORKS: extern "C" fn() = {
    extern "C" fn in_child() {
        hook_flags::set_active(None);
    }
    extern "C" fn prepare() {
        // SAFETY: `in_child` only writes a thread-local cell.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
    prepare
};

impl Caller {
    /// `None` off a coroutine, in async code, while unwinding, in a signal handler and inside the runtime.
    pub(super) fn get() -> Option<Self> {
        let hooks = hook_flags::active().filter(|_| !thread::panicking())?;
        // A handler runs with its signal blocked. Nothing before this test is unsafe in one: `active` is unset wherever
        // the cells that `current` and `running` read are being written.
        let worker = Worker::current().filter(|worker| worker.blocked_signals == sys::blocked_signals())?;
        let fiber = worker.running().filter(|fiber| !fiber.no_switch.get())?;
        hook_flags::set_active(None);
        fiber.shield.set(Shield::Unwinding);
        Some(Self { worker, fiber, hooks })
    }

    pub(super) fn hooks(&self) -> Hooks {
        self.hooks
    }

    /// Calls `f` out of the reach of cancels and `timeout` blocks, which then meet the next wait.
    pub(super) fn shielded<T>(&self, f: impl FnOnce() -> T) -> T {
        let fiber = &self.fiber;
        let (shield, limit, was_canceled) =
            (fiber.shield.replace(Shield::Full), fiber.limit.take(), fiber.was_canceled.get());
        let value = f();
        fiber.shield.set(shield);
        fiber.limit.set(limit);
        fiber.was_canceled.set(was_canceled);
        value
    }

    pub(super) fn let_others_run(&self) {
        let _ = self.shielded(|| crate::sleep(Duration::ZERO));
    }

    /// Leaves a cancel for the next wait, when this call cannot report `error`.
    pub(super) fn postpone(&self, error: Errno) {
        if error == Errno::CANCELED {
            self.fiber.interrupt.set(self.fiber.interrupt.get().max(Some(Interrupt::Fail)));
        }
    }

    pub(super) fn count_abandoned(&self) {
        self.fiber.abandoned_calls.update(|count| count.wrapping_add(1));
    }

    /// Suspends until one of `fds` may be ready, or `deadline` has passed.
    pub(super) fn wait(&self, fds: &[(BorrowedFd<'_>, EventFlags)], deadline: Option<Instant>) -> Result<Woken, Errno> {
        if self.fiber.interrupt.get().is_some() {
            // The wait will fail at once, perhaps in a loop that ignores errors.
            self.let_others_run();
        }
        let (poller, slot) = (&self.worker.poller, self.fiber.record.slot);
        scopeguard::defer! {
            if let Some(poller) = &mut *poller.borrow_mut() {
                fds.iter().for_each(|(fd, _)| poller.forget(fd.as_raw_fd(), slot));
            }
        }
        for &(fd, interest) in fds {
            match self.worker.watch(fd, interest, slot).map_err(|error| Errno::from_io_error(&error)) {
                // A file cannot be watched, and never changes its readiness.
                Ok(()) | Err(Some(Errno::PERM)) => {}
                Err(error) => return Err(error.unwrap_or(Errno::IO)),
            }
        }
        let woken = suspend(Wait::Future, deadline.map_or(Timeout::Never, Timeout::At), |_| {
            let poller = poller.borrow();
            let has_fired =
                |fd: &BorrowedFd<'_>| poller.as_ref().is_some_and(|poller| !poller.is_watching(fd.as_raw_fd(), slot));
            if fds.iter().any(|(fd, _)| has_fired(fd)) { Poll::Ready(()) } else { Poll::Pending }
        });
        if woken.is_err() && !fds.is_empty() {
            self.count_abandoned();
        }
        match woken {
            Ok(()) => Ok(Woken::Ready),
            Err(Stop::Elapsed) => Ok(Woken::Late),
            Err(Stop::Failed(error)) => Err(errno(&error)),
        }
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.fiber.shield.set(Shield::None);
        hook_flags::set_active(Some(self.hooks));
    }
}

/// A cancel is not `EINTR`, after which callers try again.
pub(super) fn errno(error: &crate::Error) -> Errno {
    match error.kind() {
        ErrorKind::TimedOut => Errno::TIMEDOUT,
        ErrorKind::Canceled => Errno::CANCELED,
        _ => Errno::IO,
    }
}
