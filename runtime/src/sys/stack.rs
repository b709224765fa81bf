//! Coroutine stacks.
//!
//! # Why they are safe
//!
//! - A stack never changes thread, so values that are not `Send` and addresses of thread-locals stay valid on it. The
//!   exception is a call of `may`'s own `yield_now`, `sleep`, channels or sockets. `may` queues the coroutine for its
//!   own threads before `resume` regains control, and offers no way to refuse that. `resume` then aborts, but the
//!   coroutine may run on another thread for those microseconds.
//! - An overflow hits the guard page and ends the process.
//! - Coroutines of one thread share its thread-locals, and do not end in the order in which they began. A library that
//!   lends a stack value through a thread-local, as `scoped-tls` does, relies on that order, so code must not wait inside
//!   such a loan. No stackful coroutine can enforce this; the manual states the rule.

use super::fatal;
use may::{coroutine::Builder, sync::FastBlocker};
use std::{
    cell::{Cell, OnceCell},
    io,
    panic::{self, AssertUnwindSafe},
    rc::Rc,
};

/// A `may` coroutine that only the thread that made it can resume.
#[derive(Default)]
pub(crate) struct Stack {
    blocker: FastBlocker,
    state: Cell<State>,
    /// An address near its top, and its size.
    extent: Cell<(usize, usize)>,
    handle: OnceCell<may::coroutine::JoinHandle<()>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Running,
    Suspended,
    Ended,
}

struct Pinned<T>(T);

// SAFETY: only `Stack::new` makes one, for a coroutine that stays on the calling thread.
unsafe impl<T> Send for Pinned<T> {}

impl<T> Pinned<T> {
    fn into_inner(self) -> T {
        self.0
    }
}

impl Stack {
    /// Maps a stack on which the first `resume` calls `body`. The process aborts if `body` panics.
    pub(crate) fn new(bytes: usize, body: fn()) -> io::Result<Rc<Self>> {
        let stack = Rc::new(Self::default());
        let pinned = Pinned(stack.clone());
        let entry = move || {
            let stack = pinned.into_inner();
            stack.extent.set(((&raw const stack).addr(), bytes));
            stack.suspend();
            call_as_outermost_frame(body);
            stack.state.set(State::Ended);
        };
        let builder = Builder::new().stack_size(bytes / size_of::<usize>());
        // SAFETY: `may` asks that thread-locals are not used across a change of thread, and that the stack does not
        // overflow. The coroutine runs only inside `spawn_local` and `resume`, both on this thread since `Rc` is not
        // `Send`. The module's comment has the rest.
        let spawned = panic::catch_unwind(AssertUnwindSafe(|| unsafe { builder.spawn_local(entry) }));
        // `may` panics when the kernel refuses the mapping.
        let handle = spawned.map_err(|_| io::Error::from(io::ErrorKind::OutOfMemory))??;
        stack.handle.get_or_init(|| handle);
        Ok(stack)
    }

    /// Whether a bad access at `address` means that this stack has overflowed.
    pub(crate) fn overflows_at(&self, address: usize) -> bool {
        const GUARD_AND_ROUNDING: usize = 128 * 1024;
        let (top, size) = self.extent.get();
        (top.saturating_sub(size + GUARD_AND_ROUNDING)..top).contains(&address)
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.state.get() == State::Suspended
    }

    /// Returns to whoever resumed this stack. Must be called on it.
    #[inline]
    pub(crate) fn suspend(&self) {
        self.state.set(State::Suspended);
        // It has no timeout, and nothing calls `may`'s cancel.
        let _ = self.blocker.park(None);
    }

    /// Runs the stack until it suspends or ends.
    #[inline]
    pub(crate) fn resume(&self) {
        assert!(self.state.replace(State::Running) == State::Suspended, "resumed a coroutine that is not suspended");
        self.blocker.unpark();
        if self.state.get() == State::Running {
            self.abort();
        }
    }

    /// The coroutine left by another way than `suspend`, so its frames can be neither resumed nor unwound.
    #[cold]
    fn abort(&self) -> ! {
        if self.handle.get().is_some_and(|handle| handle.is_done()) {
            fatal(format_args!("a coroutine overflowed its stack; raise the size with co::set_stack_size"))
        }
        fatal(format_args!("a coroutine waited through the `may` crate, which moves it to another thread; use `co`"))
    }
}

/// Calls `body` under a frame that tells unwinders to stop. `generator` leaves a stale return address at the base of a
/// stack, which a backtrace would follow into a segfault.
fn call_as_outermost_frame(body: fn()) {
    extern "C" fn call(body: &fn()) {
        body();
    }

    // SAFETY: each form passes its first argument on to its second, keeps the stack aligned to 16 bytes, and restores
    // what it changes. Nothing unwinds through it, because a panic cannot leave an `extern "C"` function.
    cfg_select! {
        all(unix, target_arch = "x86_64") => {
            #[unsafe(naked)]
            extern "C" fn outermost(body: &fn(), call: extern "C" fn(&fn())) {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    ".cfi_undefined rip",
                    "push rbp",
                    ".cfi_adjust_cfa_offset 8",
                    "call rsi",
                    "pop rbp",
                    ".cfi_adjust_cfa_offset -8",
                    "ret",
                    ".cfi_endproc",
                )
            }
        }
        all(unix, target_arch = "aarch64") => {
            #[unsafe(naked)]
            extern "C" fn outermost(body: &fn(), call: extern "C" fn(&fn())) {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    ".cfi_undefined x30",
                    "stp x29, x30, [sp, #-16]!",
                    ".cfi_adjust_cfa_offset 16",
                    "blr x1",
                    "ldp x29, x30, [sp], #16",
                    ".cfi_adjust_cfa_offset -16",
                    "ret",
                    ".cfi_endproc",
                )
            }
        }
        _ => {
            let outermost = |body, call: extern "C" fn(&fn())| call(body);
        }
    }

    outermost(&body, call);
}
