//! A connection while it is lent.

use std::{
    marker::PhantomData,
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Instant,
};

use may_swoole_runtime as co;

use super::Core;
use crate::{Condition, Manager, ledger::Entry};

/// A borrowed connection. Dropping it returns the connection and never suspends.
pub struct Lease<M: Manager> {
    core: Arc<Core<M>>,
    /// `None` only while it is being dropped.
    entry: Option<Box<Entry<M::Connection>>>,
}

impl<M: Manager> Lease<M> {
    pub(super) fn new(core: Arc<Core<M>>, entry: Box<Entry<M::Connection>>) -> Self {
        Self { core, entry: Some(entry) }
    }

    pub(super) fn if_alive(mut self) -> Option<Self> {
        if let Some(entry) = self.entry.take_if(|entry| self.core.manager.is_dead(&mut entry.connection)) {
            self.core.update(|ledger| ledger.write_off(entry));
            return None;
        }
        Some(self)
    }

    fn give_back(&mut self, judge: impl FnOnce(&M, &mut M::Connection) -> Condition) {
        let Some(entry) = self.entry.take() else { return };
        // The place is kept even if the manager panics.
        let mut returning = scopeguard::guard((entry, Condition::Broken), |(entry, condition)| {
            let (event_loop, now) = (co::host::loop_id(), Instant::now());
            self.core.update(|ledger| ledger.take_back(entry, condition, event_loop, now));
        });
        returning.1 = judge(&self.core.manager, &mut returning.0.connection);
    }
}

impl<M: Manager> Deref for Lease<M> {
    type Target = M::Connection;

    fn deref(&self) -> &M::Connection {
        &self.entry.as_ref().expect("a live lease has its connection").connection
    }
}

impl<M: Manager> DerefMut for Lease<M> {
    fn deref_mut(&mut self) -> &mut M::Connection {
        &mut self.entry.as_mut().expect("a live lease has its connection").connection
    }
}

impl<M: Manager> Drop for Lease<M> {
    fn drop(&mut self) {
        self.give_back(M::condition);
    }
}

/// A borrowed connection, which stays with the coroutine or thread that took it.
///
/// Dropping it returns the connection and never suspends. It is closed instead if it may be in the middle of a command:
/// after a panic, or when a cancel or a timeout has ended one of the borrower's [hooked](co::Hooks) calls.
pub struct Pooled<M: Manager> {
    lease: Lease<M>,
    abandoned_calls: u32,
    not_send: PhantomData<*const ()>,
}

impl<M: Manager> Pooled<M> {
    pub(crate) fn new(lease: Lease<M>) -> Self {
        Self { lease, abandoned_calls: co::host::abandoned_calls(), not_send: PhantomData }
    }

    /// Closes the connection instead of returning it, like `put(null)` in Swoole. The pool opens another when needed.
    pub fn discard(mut self) {
        self.lease.give_back(|_, _| Condition::Broken);
    }
}

impl<M: Manager> Deref for Pooled<M> {
    type Target = M::Connection;

    fn deref(&self) -> &M::Connection {
        &self.lease
    }
}

impl<M: Manager> DerefMut for Pooled<M> {
    fn deref_mut(&mut self) -> &mut M::Connection {
        &mut self.lease
    }
}

impl<M: Manager> Drop for Pooled<M> {
    fn drop(&mut self) {
        if std::thread::panicking() || self.abandoned_calls != co::host::abandoned_calls() {
            self.lease.give_back(|_, _| Condition::Broken);
        }
    }
}
