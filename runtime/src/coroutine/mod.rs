//! Starting, joining and steering coroutines.

pub(crate) mod batch;
pub(crate) mod control;
mod first_error;
pub(crate) mod join;
pub(crate) mod scope;
pub(crate) mod try_scope;
