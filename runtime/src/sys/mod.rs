//! The runtime's `unsafe` code outside `hooks`, behind safe interfaces.
#![allow(unsafe_code)]

mod fatal;
mod lifetimes;
mod signals;
mod socket;
mod stack;

pub(crate) use fatal::fatal;
pub(crate) use lifetimes::{Extender, extend_lifetimes};
pub(crate) use signals::{blocked_signals, on_memory_fault};
pub(crate) use socket::{StdSocket, receive, register};
pub(crate) use stack::Stack;
