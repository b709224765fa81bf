//! Ways for coroutines to wait for one another.

pub(crate) mod barrier;
pub(crate) mod channel;
pub(crate) mod lock;
pub(crate) mod wait_group;
