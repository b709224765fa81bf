//! The coroutine runtime, through its public API.

mod cancel;
mod channel;
mod coroutines;
mod failures;
mod hook_limits;
mod hooks;
mod limits;
mod mistakes;
mod net;
mod panics;
mod scope;
mod spans;
mod std_locks;
mod support;
mod sync;
mod timers;
mod traces;
mod waiting;
