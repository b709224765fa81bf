//! The scheduler: workers, their fibers and deadlines, and the one primitive that suspends.

pub(crate) mod context;
pub(crate) mod deadlines;
pub(crate) mod driver;
pub(crate) mod end;
pub(crate) mod event;
pub(crate) mod event_loop;
pub(crate) mod fiber;
pub(crate) mod foreign;
pub(crate) mod origin;
pub(crate) mod poller;
pub(crate) mod queue;
pub(crate) mod registry;
pub(crate) mod spans;
pub(crate) mod suspend;
pub(crate) mod timers;
pub(crate) mod wait;
pub(crate) mod worker;
