//! Finding blocked workers, deadlocks and stack overflows.

pub(crate) mod deadlock;
pub(crate) mod monitor;
mod overflow;
pub(crate) mod threads;
pub(crate) mod watch;
