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

mod barrier;
mod batch;
mod channel;
mod config;
mod context;
mod coroutine;
mod deadlines;
mod deadlock;
mod driver;
mod error;
mod event;
mod fiber;
mod foreign;
#[doc(hidden)]
pub mod host;
mod id;
mod join;
mod lock;
mod monitor;
pub mod net;
mod queue;
mod registry;
mod run;
mod scope;
mod suspend;
mod sys;
mod threads;
mod timer;
mod wait;
mod wait_group;
mod worker;

pub use barrier::Barrier;
pub use batch::{batch, batch_timeout, map, parallel};
pub use channel::{Channel, ChannelStats, PushError};
pub use config::{max_coroutine, set_blocked_warning, set_max_coroutine, set_stack_size};
pub use context::{Context, context, context_of};
pub use coroutine::{
    Stats, cancel, cancel_unwind, defer, exists, id, is_canceled, list, parent_id, parent_id_of, process_stats, resume,
    stats, yield_,
};
pub use error::{Canceled, Error, ErrorKind, Result};
pub use id::Id;
pub use join::{JoinHandle, go, join, join_timeout};
pub use lock::{Lock, LockGuard};
pub use run::run;
pub use scope::{Scope, ScopedJoinHandle, scope};
pub use timer::{Timer, TimerId, TimerInfo};
pub use wait::{blocking, sleep, timeout, wait, wait_timeout};
pub use wait_group::WaitGroup;
