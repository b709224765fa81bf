//! What the runtime needs of signals.

use libc::{c_int, c_void, sigaction, siginfo_t};
use std::{mem, ptr, sync::OnceLock};

/// The signals that this thread blocks, as bits.
pub(crate) fn blocked_signals() -> u64 {
    // SAFETY: all zeroes is a valid set, whose first word holds signals 1 to 64. With no new set, nothing changes.
    unsafe {
        let mut set: libc::sigset_t = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut set);
        mem::transmute_copy(&set)
    }
}

/// Has `inspect` called with the address of each bad memory access, before the handler that is installed now.
pub(crate) fn on_memory_fault(inspect: fn(usize)) {
    type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    static CHAIN: OnceLock<(fn(usize), Handler)> = OnceLock::new();

    extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        if let Some((inspect, previous)) = CHAIN.get() {
            // SAFETY: the kernel passes a valid `info` to a handler with `SA_SIGINFO`.
            inspect(unsafe { (*info).si_addr() }.addr());
            previous(signal, info, context);
        }
    }

    // SAFETY: all zeroes is a valid `sigaction`. With `SA_SIGINFO`, its handler has the type `Handler`.
    unsafe {
        let mut action: sigaction = mem::zeroed();
        sigaction(libc::SIGSEGV, ptr::null(), &mut action);
        if action.sa_flags & libc::SA_SIGINFO != 0
            && action.sa_sigaction > libc::SIG_IGN
            && CHAIN.set((inspect, mem::transmute::<usize, Handler>(action.sa_sigaction))).is_ok()
        {
            action.sa_sigaction = handle as Handler as usize;
            sigaction(libc::SIGSEGV, &action, ptr::null_mut());
        }
    }
}
