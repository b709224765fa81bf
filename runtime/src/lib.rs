//! Swoole's coroutine model on `may`.
//!
//! [`run`] makes a thread a worker, and [`go`] starts coroutines that never leave it. A call that *suspends* stops only
//! its coroutine. [`wait`] makes such a call of any future, and [`blocking`] of any blocking function.
//!
//! ```
//! use may_swoole_runtime as co;
//!
//! let answer = co::run(|| {
//!     let channel = co::Channel::new(1);
//!     let sender = channel.clone();
//!     co::go(move || sender.push(42))?;
//!     channel.pop()
//! })??;
//! assert_eq!(answer, 42);
//! # Ok::<(), co::Error>(())
//! ```

mod blocking;
mod config;
mod coroutine;
mod diagnose;
mod error;
#[doc(hidden)]
pub mod host;
mod id;
mod log;
pub mod net;
mod run;
mod sched;
mod sync;
mod sys;
mod time;
mod unavailable;

pub use blocking::blocking;
pub use config::{max_coroutine, set_blocked_warning, set_max_coroutine, set_stack_size};
pub use coroutine::{
    batch::{batch, batch_timeout, map, parallel},
    control::{
        Stats, cancel, cancel_unwind, defer, exists, id, is_canceled, list, parent_id, parent_id_of, process_stats,
        resume, stats, yield_,
    },
    join::{JoinHandle, go, join, join_timeout},
    scope::{Scope, ScopedJoinHandle, scope},
};
pub use error::{Canceled, Error, ErrorKind, Result};
pub use id::Id;
pub use run::run;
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
    timeout::timeout,
    timer::{Timer, TimerInfo},
};
pub use unavailable::Unavailable;
