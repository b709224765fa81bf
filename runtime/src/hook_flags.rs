//! Which calls of libc suspend the code that is running.

use std::cell::Cell;

bitflags::bitflags! {
    /// The kinds of blocking call that suspend a coroutine instead of its worker. Combine them with `|`.
    ///
    /// See [`with_hooks`](crate::with_hooks) and [`set_hook_flags`](crate::set_hook_flags).
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Hooks: u8 {
        /// `std::thread::sleep`.
        #[doc(alias = "SWOOLE_HOOK_SLEEP")]
        const SLEEP = 1;
        /// TCP sockets, and so TLS over them.
        #[doc(alias = "SWOOLE_HOOK_TCP")]
        const TCP = 1 << 1;
        /// UDP sockets.
        #[doc(alias = "SWOOLE_HOOK_UDP")]
        const UDP = 1 << 2;
        /// Unix stream and datagram sockets.
        #[doc(alias = "SWOOLE_HOOK_UNIX", alias = "SWOOLE_HOOK_UDG")]
        const UNIX = 1 << 3;
        /// Looking up a host name.
        #[doc(alias = "SWOOLE_HOOK_NET_FUNCTION")]
        const DNS = 1 << 4;
        /// All of the above.
        #[doc(alias = "SWOOLE_HOOK_ALL")]
        const ALL = (1 << 5) - 1;
    }
}

thread_local! {
    // A plain cell, since libc's functions are also called in signal handlers and while a thread ends.
    static ACTIVE: Cell<Option<Hooks>> = const { Cell::new(None) };
}

/// The hooks of the coroutine whose own code has this thread. `None` anywhere else, the runtime's code included.
#[inline]
pub(crate) fn active() -> Option<Hooks> {
    ACTIVE.get()
}

#[inline]
pub(crate) fn set_active(hooks: Option<Hooks>) {
    ACTIVE.set(hooks);
}

/// Until the guard is dropped, no call of libc suspends, not even a wait for a lock.
#[inline]
pub(crate) fn pause() -> impl Sized {
    scopeguard::guard(ACTIVE.take(), set_active)
}
