//! Redis through the public interface, on real servers.

mod borrowed;
mod cluster;
mod commands;
#[cfg(feature = "websocket")]
mod examples;
mod faults;
mod lock;
mod login;
mod sentinel;
mod subscriptions;
mod support;
