//! Makes room at `max_connections`, by closing the connection that has been idle the longest.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::ServerHandle;

const BUSY: u64 = u64::MAX;
/// A new connection's first request may still be on its way for this long.
const FIRST_REQUEST: Duration = Duration::from_secs(1);
/// After a search that found nothing, the next one waits this many times as long as it took.
const SEARCH_PAUSE: u32 = 10;

struct Slot {
    /// Nanoseconds after [`IdleConnections::epoch`], or [`BUSY`].
    idle_since: AtomicU64,
    is_evicted: AtomicBool,
    task: Waker,
}

/// The connections that their protocol can close without losing anything.
pub(crate) struct IdleConnections {
    epoch: Instant,
    /// By the address of each slot.
    slots: Mutex<HashMap<usize, Arc<Slot>>>,
    search: Mutex<Search>,
}

/// Requests only stamp their own slot. The order is worked out when it is needed, and serves many evictions.
struct Search {
    /// Each with its stamp at the time, the longest idle last.
    found: Vec<(u64, Weak<Slot>)>,
    not_before: Instant,
}

impl Default for IdleConnections {
    fn default() -> Self {
        let epoch = Instant::now();
        Self { epoch, slots: Mutex::default(), search: Mutex::new(Search { found: Vec::new(), not_before: epoch }) }
    }
}

impl IdleConnections {
    fn stamp(&self, time: Instant) -> u64 {
        (time - self.epoch).as_nanos() as u64
    }

    /// Tells the connection that has been idle the longest to close. Returns whether there was one.
    pub fn evict_one(&self) -> bool {
        let mut search = self.search.lock();
        let now = Instant::now();
        if search.evict_next() {
            return true;
        }
        if now < search.not_before {
            return false;
        }
        let is_idle = |slot: &Arc<Slot>| {
            let since = slot.idle_since.load(Relaxed);
            (since <= self.stamp(now)).then(|| (since, Arc::downgrade(slot)))
        };
        search.found = self.slots.lock().values().filter_map(is_idle).collect();
        search.found.sort_unstable_by_key(|(since, _)| Reverse(*since));
        let has_evicted = search.evict_next();
        if !has_evicted {
            search.not_before = now + now.elapsed() * SEARCH_PAUSE;
        }
        has_evicted
    }
}

impl Search {
    fn evict_next(&mut self) -> bool {
        while let Some((since, slot)) = self.found.pop() {
            if let Some(slot) = slot.upgrade()
                && slot.idle_since.load(Relaxed) == since
                && !slot.is_evicted.swap(true, Relaxed)
            {
                slot.task.wake_by_ref();
                return true;
            }
        }
        false
    }
}

/// A connection's offer to close while it is idle, if a new client needs its place.
pub struct Evictable {
    all: Arc<IdleConnections>,
    slot: Arc<Slot>,
    idle_after: Option<usize>,
}

impl Evictable {
    /// `task` is woken when the connection is evicted.
    pub fn new(server: &ServerHandle, task: &Waker) -> Self {
        let all = server.protocol_state::<IdleConnections>();
        let slot = Arc::new(Slot { idle_since: BUSY.into(), is_evicted: false.into(), task: task.clone() });
        all.slots.lock().insert(Arc::as_ptr(&slot).addr(), slot.clone());
        Self { all, slot, idle_after: None }
    }

    /// Notes that the connection is idle after so many requests, or with `None` that it is busy.
    #[inline]
    pub fn note_idle(&mut self, requests: Option<usize>) {
        if std::mem::replace(&mut self.idle_after, requests) != requests {
            let since = match requests {
                None => BUSY,
                Some(0) => self.all.stamp(Instant::now() + FIRST_REQUEST),
                Some(_) => self.all.stamp(Instant::now()),
            };
            self.slot.idle_since.store(since, Relaxed);
        }
    }

    /// Whether the connection must close, after any request that it has begun meanwhile.
    #[inline]
    pub fn is_evicted(&self) -> bool {
        self.slot.is_evicted.load(Relaxed)
    }
}

impl Drop for Evictable {
    fn drop(&mut self) {
        self.all.slots.lock().remove(&Arc::as_ptr(&self.slot).addr());
    }
}
