//! The coroutines that wait on futexes, as the kernel keeps the threads that do.

use crate::sched::{event::Event, suspend::Wakeup};
use parking_lot::{Mutex, MutexGuard};
use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{self, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

/// A prime, since locks lie at multiples of powers of two.
const BUCKETS: usize = 251;

static TABLE: [Bucket; BUCKETS] = [const { Bucket::new() }; BUCKETS];

struct Bucket {
    /// Lets nearly every wake pass without taking the lock.
    count: AtomicUsize,
    waiters: Mutex<VecDeque<Arc<Waiter>>>,
    wakes: AtomicUsize,
    last_woken: AtomicUsize,
}

pub(super) struct Waiter {
    address: usize,
    worker: u64,
    pub(super) woken: Event,
}

impl Bucket {
    const fn new() -> Self {
        let waiters = Mutex::new(VecDeque::new());
        Self { count: AtomicUsize::new(0), waiters, wakes: AtomicUsize::new(0), last_woken: AtomicUsize::new(0) }
    }

    fn of(address: usize) -> &'static Self {
        &TABLE[address % BUCKETS]
    }

    /// Never parks: `parking_lot` itself wakes through this table, at moments when its thread cannot park again.
    fn lock(&self) -> MutexGuard<'_, VecDeque<Arc<Waiter>>> {
        loop {
            match self.waiters.try_lock() {
                Some(waiters) => return waiters,
                None => thread::yield_now(),
            }
        }
    }

    fn remove_first(&self, is_wanted: impl FnMut(&Arc<Waiter>) -> bool) -> Option<Arc<Waiter>> {
        let mut waiters = self.lock();
        let position = waiters.iter().position(is_wanted)?;
        self.count.fetch_sub(1, SeqCst);
        waiters.remove(position)
    }
}

pub(super) fn add(address: usize, worker: u64) -> Arc<Waiter> {
    let (bucket, waiter) = (Bucket::of(address), Arc::new(Waiter { address, worker, woken: Event::default() }));
    let mut waiters = bucket.lock();
    waiters.push_back(waiter.clone());
    bucket.count.fetch_add(1, SeqCst);
    waiter
}

/// Returns false if a wake has taken the waiter already.
pub(super) fn remove(waiter: &Arc<Waiter>) -> bool {
    Bucket::of(waiter.address).remove_first(|other| Arc::ptr_eq(other, waiter)).is_some()
}

/// Whether a coroutine of `worker` waits on `address`.
pub(super) fn has_any(address: usize, worker: u64) -> bool {
    Bucket::of(address).lock().iter().any(|waiter| waiter.address == address && waiter.worker == worker)
}

/// Returns a test of whether `address` has had a wake since this call. A wake of a neighbour in its bucket can hide one.
pub(super) fn watch_wakes(address: usize) -> impl Fn() -> bool {
    let bucket = Bucket::of(address);
    let before = bucket.wakes.load(SeqCst);
    move || bucket.wakes.load(SeqCst) != before && bucket.last_woken.load(SeqCst) == address
}

/// Queues up to `most` of the coroutines that wait on `address`, oldest first, and returns their number.
pub(super) fn wake(address: usize, most: usize) -> usize {
    let bucket = Bucket::of(address);
    bucket.last_woken.store(address, SeqCst);
    bucket.wakes.fetch_add(1, SeqCst);
    // Pairs with `add`: either the waiter sees the lock's new value, or this sees the waiter.
    atomic::fence(SeqCst);
    (0..most.min(bucket.count.load(SeqCst)))
        .map_while(|_| bucket.remove_first(|waiter| waiter.address == address))
        .map(|waiter| waiter.woken.set().for_each(Wakeup::queue))
        .count()
}
