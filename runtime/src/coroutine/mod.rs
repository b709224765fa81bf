//! Starting, joining and steering coroutines.

pub(crate) mod batch;
pub(crate) mod control;
pub(crate) mod join;
pub(crate) mod scope;
