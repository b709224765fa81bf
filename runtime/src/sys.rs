//! All of the runtime's `unsafe` code, behind safe interfaces.
#![allow(unsafe_code)]

use may::{coroutine::Builder, sync::FastBlocker};
use std::{
    cell::{Cell, OnceCell},
    io,
    marker::PhantomData,
    mem,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    panic::{self, AssertUnwindSafe},
    process,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};
use tokio::io::{ReadBuf, unix::AsyncFd};

/// A `may` coroutine that only the thread that made it can resume.
#[derive(Default)]
pub(crate) struct Stack {
    blocker: FastBlocker,
    state: Cell<State>,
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
            stack.suspend();
            call_as_outermost_frame(body);
            stack.state.set(State::Ended);
        };
        let builder = Builder::new().stack_size(bytes / size_of::<usize>());
        // SAFETY: `may` asks that thread-locals are not used across a change of thread, and that the stack does not
        // overflow. The coroutine runs only inside `spawn_local` and `resume`, both on this thread since `Rc` is not
        // `Send`. An overflow hits the guard page, and `resume` then ends the process.
        let spawned = panic::catch_unwind(AssertUnwindSafe(|| unsafe { builder.spawn_local(entry) }));
        // `may` panics when the kernel refuses the mapping.
        let handle = spawned.map_err(|_| io::Error::from(io::ErrorKind::OutOfMemory))??;
        stack.handle.get_or_init(|| handle);
        Ok(stack)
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
            eprintln!("fatal: a coroutine overflowed its stack; raise the size with co::set_stack_size");
        } else {
            eprintln!("fatal: a coroutine waited through the `may` crate, which moves it to another thread; use `co`");
        }
        process::abort()
    }
}

/// Calls `body` under a frame that tells unwinders to stop. `generator` leaves a stale return address at the base of a
/// stack, which a backtrace would follow into a segfault.
#[cfg(all(target_arch = "x86_64", unix))]
fn call_as_outermost_frame(body: fn()) {
    extern "C" fn call(body: &fn()) {
        body();
    }

    // SAFETY: follows the System V convention: `rdi` is passed on, and the push keeps the stack aligned to 16 bytes.
    // Nothing unwinds through it, because a panic cannot leave an `extern "C"` function.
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

    outermost(&body, call);
}

#[cfg(not(all(target_arch = "x86_64", unix)))]
fn call_as_outermost_frame(body: fn()) {
    body();
}

/// Lets borrowing closures pass for `'static` ones during a call of [`extend_lifetimes`].
pub(crate) struct Extender<'scope, 'env: 'scope, D> {
    pub(crate) data: D,
    live_jobs: Arc<AtomicUsize>,
    invariant: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// A closure and its place in the count of live jobs. Fields drop in order, so the count falls last.
struct Counted<F> {
    job: F,
    _count: JobCount,
}

struct JobCount(Arc<AtomicUsize>);

impl Drop for JobCount {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Release);
    }
}

/// Calls `f`, which must see every erased closure finished or dropped before it ends. Otherwise the process aborts.
pub(crate) fn extend_lifetimes<'env, D, R>(
    data: D,
    f: impl for<'scope> FnOnce(&'scope Extender<'scope, 'env, D>) -> R,
) -> R {
    let extender = Extender { data, live_jobs: Arc::default(), invariant: PhantomData };
    let _check = scopeguard::guard(extender.live_jobs.clone(), |live_jobs| {
        if live_jobs.load(Ordering::Acquire) != 0 {
            eprintln!("fatal: a coroutine outlived the data that it borrows");
            process::abort();
        }
    });
    f(&extender)
}

impl<'scope, D> Extender<'scope, '_, D> {
    pub(crate) fn erase(&'scope self, job: impl FnOnce() + 'scope) -> Box<dyn FnOnce()> {
        self.live_jobs.fetch_add(1, Ordering::Relaxed);
        let counted = Counted { job, _count: JobCount(self.live_jobs.clone()) };
        let job: Box<dyn FnOnce() + 'scope> = Box::new(move || {
            let counted = counted;
            (counted.job)();
        });
        // SAFETY: only the lifetime changes. `'scope` lasts until `extend_lifetimes` returns, which it does only once the job is
        // dropped, after the closure's last use of what it borrows.
        unsafe { mem::transmute::<Box<dyn FnOnce() + 'scope>, Box<dyn FnOnce()>>(job) }
    }
}

/// A socket of `std`, which keeps one descriptor open for as long as it lives.
pub(crate) trait StdSocket: AsRawFd {}

impl StdSocket for OwnedFd {}
impl StdSocket for std::net::TcpStream {}
impl StdSocket for std::net::TcpListener {}
impl StdSocket for std::os::unix::net::UnixStream {}
impl StdSocket for std::os::unix::net::UnixListener {}

/// Registers a socket with the current tokio runtime.
pub(crate) fn register<S: StdSocket>(socket: Arc<S>) -> io::Result<AsyncFd<Arc<S>>> {
    // SAFETY: the `AsyncFd` owns a share of the socket, so the descriptor stays open and the same until it is dropped.
    Ok(unsafe { AsyncFd::register(socket) }?)
}

/// Reads from a socket into the unfilled part of `buffer`, without clearing that part first. Returns the count.
pub(crate) fn receive(socket: impl AsFd, buffer: &mut ReadBuf<'_>) -> io::Result<usize> {
    // SAFETY: `recv` only writes, so no byte becomes uninitialized.
    let ((received, _), _) =
        rustix::net::recv(socket, unsafe { buffer.unfilled_mut() }, rustix::net::RecvFlags::empty())?;
    let count = received.len();
    // SAFETY: the kernel has written these bytes.
    unsafe { buffer.assume_init(count) };
    buffer.advance(count);
    Ok(count)
}
