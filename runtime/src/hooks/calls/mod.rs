//! The functions that stand in for libc's.
//!
//! Each has the contract of its namesake, so its pointers are valid as libc's manual demands. None unwinds.
#![allow(unsafe_code)]

mod caller;
mod connect;
mod futex;
mod lookup;
mod patience;
mod per_thread;
mod poll;
mod real;
mod sleep;
mod socket;
mod transfer;
mod waiters;
