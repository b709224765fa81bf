//! Futexes of which each thread has one. Two coroutines would share it, so a wait on one must keep the thread.

use libc::{PT_TLS, c_int, c_void, dl_iterate_phdr, dl_phdr_info};
use std::{
    cell::Cell,
    mem, slice,
    sync::LazyLock,
    thread::{self, Thread},
    time::Duration,
};

/// The value on which `thread::park` waits. A busy `RwLock` can have it too.
const PARKED: u32 = u32::MAX;

thread_local! {
    /// The address of this thread's last wait.
    pub(super) static LAST_WAIT: Cell<usize> = const { Cell::new(0) };
    /// The start and end of this thread's thread-locals, once they are known.
    static LOCALS: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

pub(super) fn is_per_thread(address: usize, value: u32) -> bool {
    is_thread_local(address) || (value == PARKED && is_parker(address))
}

/// rayon, for one, waits for its threads on a thread-local `Condvar`.
fn is_thread_local(address: usize) -> bool {
    unsafe extern "C" fn visit(module: *mut dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid module, with that many headers.
        let (module, headers) =
            unsafe { (&*module, slice::from_raw_parts((*module).dlpi_phdr, (*module).dlpi_phnum.into())) };
        let size = headers.iter().find(|header| header.p_type == PT_TLS).map_or(0, |header| header.p_memsz as usize);
        let start = module.dlpi_tls_data.addr();
        if (start..start + size).contains(&LOCALS.with(Cell::as_ptr).addr()) {
            LOCALS.set((start, start + size));
        }
        0
    }
    if LOCALS.get() == (0, 0) {
        // SAFETY: `visit` has the type that the loader expects, and needs no data.
        unsafe { dl_iterate_phdr(Some(visit), std::ptr::null_mut()) };
    }
    let (start, end) = LOCALS.get();
    (start..end).contains(&address)
}

/// Whether `address` is what `thread::park` waits on in this thread. That lies at a fixed place in its `Thread`.
fn is_parker(address: usize) -> bool {
    fn offset(address: usize) -> usize {
        let thread = thread::current();
        const { assert!(size_of::<Thread>() == size_of::<usize>()) };
        // SAFETY: a `Thread` is one pointer, which is only read as a number.
        address.wrapping_sub(unsafe { mem::transmute_copy::<Thread, usize>(&thread) })
    }
    // A thread of its own finds the place, since parking this one could swallow an `unpark`.
    static OFFSET: LazyLock<Option<usize>> = LazyLock::new(|| {
        let find = || {
            thread::park_timeout(Duration::ZERO);
            offset(LAST_WAIT.get())
        };
        thread::Builder::new().spawn(find).ok()?.join().ok()
    });
    OFFSET.is_none_or(|parker| parker == offset(address))
}
