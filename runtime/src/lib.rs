//! Swoole's coroutine model on `may`.
//!
//! [`run`] makes a thread a worker, and [`go`] starts coroutines that never leave it. A call that *suspends* stops only
//! its coroutine. [`wait`] makes such a call of any future, and [`blocking`] of any blocking function.
//!
//! ```
//! use may_swoole_runtime as co;
//!
//! let answer = co::try_run(|| {
//!     let channel = co::Channel::new(1);
//!     let sender = channel.clone();
//!     co::go(move || sender.push(42))?.detach();
//!     channel.pop()
//! })?;
//! assert_eq!(answer, 42);
//! # Ok::<(), co::Error>(())
//! ```

// Without the interposed functions, what serves them is unused.
#![cfg_attr(any(feature = "no-hooks", target_feature = "crt-static", not(target_env = "gnu")), allow(dead_code))]

mod blocking;
mod config;
mod coroutine;
mod diagnose;
mod error;
mod hook_flags;
mod hooks;
#[doc(hidden)]
pub mod host;
mod id;
mod log;
pub mod net;
mod outcome;
mod run;
mod sched;
mod sync;
mod sys;
mod time;
mod unavailable;

pub use blocking::{blocking, try_blocking};
pub use config::{max_coroutine, set_blocked_warning, set_max_coroutine, set_stack_size};
pub use coroutine::{
    batch::{batch, batch_timeout, map, parallel, try_map},
    control::{
        Stats, cancel, cancel_unwind, defer, exists, id, is_canceled, list, parent_id, parent_id_of, process_stats,
        resume, stats, yield_,
    },
    join::{JoinHandle, go, join, join_timeout},
    scope::{Scope, ScopedJoinHandle, scope},
    try_scope::{TryJoinHandle, TryScope, try_scope},
};
pub use error::{Canceled, Error, ErrorKind, Result};
pub use hook_flags::Hooks;
pub use hooks::{hook_flags, set_hook_flags, with_hooks};
pub use id::Id;
pub use outcome::Outcome;
pub use run::{run, try_run};
pub use sched::{
    context::{Context, context, context_of},
    timers::TimerId,
    wait::{wait, wait_timeout},
};
pub use sync::{
    barrier::Barrier,
    channel::{Channel, ChannelStats, PushError},
    lock::{Lock, LockGuard},
    wait_group::WaitGroup,
};
pub use time::{
    sleep::sleep,
    timeout::{timeout, try_timeout},
    timer::{Timer, TimerInfo},
};
pub use unavailable::Unavailable;
