//! The coroutine runtime, through its public API.

mod cancel;
mod channel;
mod coroutines;
mod limits;
mod mistakes;
mod net;
mod panics;
mod scope;
mod support;
mod sync;
mod timers;
mod traces;
mod waiting;
