//! Finding blocked workers and deadlocks.

pub(crate) mod deadlock;
pub(crate) mod monitor;
pub(crate) mod threads;
pub(crate) mod watch;
