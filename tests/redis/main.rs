//! Redis through the public interface, on real servers.

mod borrowed;
mod cluster;
mod commands;
mod faults;
mod lock;
mod login;
mod sentinel;
mod subscriptions;
mod support;
