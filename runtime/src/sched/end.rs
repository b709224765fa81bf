//! The end of a coroutine, as those who wait for it see it.

use super::{
    event::Event,
    fiber::{Fiber, Value},
    registry,
    suspend::Wakeup,
};
use crate::{ErrorKind, Id, Result};
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};

type Heir = Box<dyn FnOnce(Result<Value>) + Send>;

/// Where the end of a coroutine is announced. Made only for one that somebody may wait for.
pub(crate) struct End {
    pub(crate) id: Id,
    pub(crate) event: Event,
    pub(crate) outcome: Mutex<Option<Result<Value>>>,
    /// Gets the outcome once nobody else can.
    pub(crate) heir: Mutex<Option<Heir>>,
}

impl Drop for End {
    fn drop(&mut self) {
        if let (Some(heir), Some(outcome)) = (self.heir.get_mut().take(), self.outcome.get_mut().take()) {
            heir(outcome);
        }
    }
}

impl End {
    pub(crate) fn new(id: Id) -> Arc<Self> {
        Arc::new(Self { id, event: Event::default(), outcome: Mutex::default(), heir: Mutex::default() })
    }

    /// Returns the joiners, for the caller to wake.
    pub(crate) fn announce(&self, outcome: Option<Result<Value>>) -> impl Iterator<Item = Wakeup> + use<> {
        *self.outcome.lock() = outcome;
        self.event.set()
    }

    /// Suspends until all of `ends` are announced.
    pub(crate) fn wait_all(ends: &[Arc<Self>], call: &'static str, timeout: Option<Duration>) -> Result<()> {
        let unlimited = Fiber::current().filter(|fiber| timeout.is_none() && fiber.limit.get().at.is_none());
        let _published = unlimited.map(|fiber| {
            fiber.record.links.lock().joining = ends.to_vec();
            scopeguard::guard(fiber, |fiber| fiber.record.links.lock().joining = Vec::new())
        });
        Event::wait_all(ends.iter().map(|end| &end.event), call, timeout)
    }

    /// The panic that ended the coroutine, unless a join has taken it.
    pub(crate) fn panic(&self) -> Option<crate::Error> {
        self.outcome.lock().as_ref()?.as_ref().err().filter(|error| error.kind() == ErrorKind::Panicked).cloned()
    }
}

/// The coroutines whose end coroutine `id` now waits for with no time limit. Callable from any thread.
pub fn joined_by(id: Id) -> Vec<Id> {
    let ends = registry::find(id).and_then(|record| Some(record.links_of(id)?.joining.clone()));
    ends.iter().flatten().filter(|end| !end.event.is_set()).map(|end| end.id).collect()
}
