//! Sleeping, time limits and timers.

pub(crate) mod sleep;
pub(crate) mod timeout;
pub(crate) mod timer;
