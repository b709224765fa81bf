//! Blocking calls that suspend a coroutine.
//!
//! A function that a program defines under a name of libc takes the calls of `std` and of every other crate. Each one
//! here passes the call on to libc, unless a coroutine's own code makes it and it would block.

cfg_select! {
    all(
        target_os = "linux",
        target_env = "gnu",
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(target_feature = "crt-static"),
        any(not(feature = "no-hooks"), feature = "keep-hooks"),
    ) => {
        mod calls;
        const ARE_BUILT: bool = true;
    }
    _ => {
        const ARE_BUILT: bool = false;
    }
}

use crate::{
    Hooks, Result,
    hook_flags::{active, set_active},
    log::Throttle,
    sched::{fiber::Fiber, worker::Worker},
};

/// Calls `f` with exactly these hooks on. Coroutines that it starts keep them.
///
/// A blocking call of a hooked kind then suspends only its coroutine, whichever library makes it. A cancel or a
/// [`timeout`](crate::timeout) fails it with an I/O error. Outside a coroutine this only calls `f`.
pub fn with_hooks<T>(hooks: Hooks, f: impl FnOnce() -> T) -> T {
    let Some(fiber) = Fiber::current() else { return f() };
    let outer = fiber.hooks.get();
    apply(&fiber, hooks);
    scopeguard::defer!(apply(&fiber, outer));
    f()
}

/// Sets the hooks of the calling coroutine, and of those that its worker starts from now on, as for timers.
///
/// # Errors
/// `Misuse` outside [`run`](crate::run).
#[doc(alias = "enableCoroutine", alias = "setHookFlags")]
pub fn set_hook_flags(hooks: Hooks) -> Result<()> {
    Worker::required("co::set_hook_flags")?.hooks.set(hooks);
    if let Some(fiber) = Fiber::current() {
        apply(&fiber, hooks);
    }
    Ok(())
}

/// The hooks of the calling coroutine. Outside a coroutine there are none.
#[doc(alias = "getHookFlags")]
pub fn hook_flags() -> Hooks {
    Fiber::current().map_or(Hooks::empty(), |fiber| fiber.hooks.get())
}

fn apply(fiber: &Fiber, hooks: Hooks) {
    static WARNING: Throttle = Throttle::new();
    if !ARE_BUILT && !hooks.is_empty() {
        WARNING.warn(format_args!(
            "blocking calls will block their worker: hooks need a dynamically linked glibc, and the cargo feature `no-hooks` off"
        ));
    }
    fiber.hooks.set(hooks);
    set_active(active().and(Some(hooks)));
}
