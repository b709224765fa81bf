use crate::{
    Result,
    sched::{event::Event, fiber::Fiber, suspend::Wakeup},
};
use std::{fmt, sync::Arc, time::Duration};

/// Opens when its last clone is dropped. Give one to each coroutine, then [`wait`](Self::wait) with the original.
///
/// A clone that is dropped as its coroutine ends counts until that coroutine's defers have run.
#[derive(Clone)]
pub struct Barrier {
    opened: Arc<Event>,
    gate: Option<Arc<Gate>>,
}

struct Gate(Arc<Event>);

impl Barrier {
    /// Creates a barrier with one holder.
    #[doc(alias = "make")]
    pub fn new() -> Self {
        let opened = Arc::<Event>::default();
        Self { gate: Some(Arc::new(Gate(opened.clone()))), opened }
    }

    /// Gives up this clone, and suspends until all others are gone.
    ///
    /// # Errors
    /// As for [`wait`](crate::wait).
    pub fn wait(self) -> Result<()> {
        self.wait_within(None)
    }

    /// Like [`wait`](Self::wait), but fails with `TimedOut` after `timeout`.
    pub fn wait_timeout(self, timeout: Duration) -> Result<()> {
        self.wait_within(Some(timeout))
    }

    fn wait_within(mut self, timeout: Option<Duration>) -> Result<()> {
        // Lets go at once, where `Drop` would hold on for the caller's defers.
        self.gate = None;
        self.opened.wait("Barrier::wait", timeout)
    }
}

impl Drop for Barrier {
    fn drop(&mut self) {
        if let (Some(gate), Some(fiber)) = (self.gate.take(), Fiber::current()) {
            fiber.hold_past_defers(gate);
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.set().for_each(Wakeup::run);
    }
}

impl Default for Barrier {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Barrier").finish_non_exhaustive()
    }
}
