//! A bound on the memory of all request bodies and WebSocket messages that a port holds at once.
//!
//! Half of it is taken as bytes arrive, so that announcing a large body costs nothing. Uploads that each hold a piece
//! of that half could wait for each other for ever, so one that finds it empty may take all the rest of its room in one
//! step, from a reserve. Small bodies have a reserve of their own, which large ones cannot use up.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The default, unless [`LEAST_BODIES`] of the largest need more.
pub(crate) const DEFAULT_SIZE: usize = 256 << 20;
/// A budget holds at least this many of the largest bodies, so that one of them fits the reserve.
pub(crate) const LEAST_BODIES: usize = 4;
/// What one permit stands for.
const UNIT: usize = 1024;
const SMALL_BODY: usize = 64 << 10;
/// A body gets room for up to this many times what has come. Doubling would copy it again and again.
const MOST_GROWTH: usize = 8;
/// Each waiting upload keeps its connection's buffers.
const MOST_WAITING: usize = 1024;

pub(crate) struct Budget {
    shared: Arc<Semaphore>,
    small_reserve: Arc<Semaphore>,
    large_reserve: Arc<Semaphore>,
    waiting: Semaphore,
}

/// A part of the budget, which is given back when this is dropped.
#[derive(Default)]
pub(crate) struct Claim(Vec<OwnedSemaphorePermit>);

/// How large a body will be.
#[derive(Clone, Copy)]
pub(crate) enum Size {
    Exactly(usize),
    AtMost(usize),
}

/// The budget is used up.
pub(crate) struct NoRoom;

/// A body that is arriving.
#[derive(Default)]
pub(crate) struct Buffer {
    pub bytes: Vec<u8>,
    pub claim: Claim,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        let eighths = |count: usize| Arc::new(Semaphore::new((bytes / 8 * count).div_ceil(UNIT)));
        Self {
            shared: eighths(4),
            small_reserve: Arc::new(Semaphore::new((bytes / 8).max(SMALL_BODY) / UNIT)),
            large_reserve: eighths(3),
            waiting: Semaphore::new(MOST_WAITING),
        }
    }

    fn reserve_for(&self, size: usize) -> &Arc<Semaphore> {
        if size <= SMALL_BODY { &self.small_reserve } else { &self.large_reserve }
    }
}

fn next_step(needed: usize, size: usize) -> usize {
    needed.saturating_mul(MOST_GROWTH).min(size)
}

impl Buffer {
    /// Makes room for `more` bytes, if the budget has it now.
    pub fn try_grow(&mut self, budget: &Budget, more: usize, size: Size) -> Result<(), NoRoom> {
        let needed = self.bytes.len() + more;
        if needed <= self.bytes.capacity() {
            return Ok(());
        }
        let (step, from_reserve) = match size {
            Size::Exactly(size) => (next_step(needed, size), size),
            Size::AtMost(size) => (needed.saturating_mul(2).min(size), needed.saturating_mul(2).min(size)),
        };
        for (part, capacity) in [(&budget.shared, step), (budget.reserve_for(from_reserve), from_reserve)] {
            if let Ok(permit) = part.clone().try_acquire_many_owned(self.units_short_of(capacity)) {
                self.grow_to(capacity, permit);
                return Ok(());
            }
        }
        Err(NoRoom)
    }

    /// Waits for room for `more` bytes of a body of this size.
    pub async fn wait_for_room(
        &mut self,
        budget: &Budget,
        more: usize,
        size: usize,
        timeout: Duration,
    ) -> Result<(), NoRoom> {
        let _place = budget.waiting.try_acquire().map_err(|_| NoRoom)?;
        let step = next_step(self.bytes.len() + more, size);
        // Stalled uploads may hold the reserve long after the shared half is free again.
        let (capacity, permit) = tokio::select! {
            permit = budget.shared.clone().acquire_many_owned(self.units_short_of(step)) => (step, permit),
            permit = budget.reserve_for(size).clone().acquire_many_owned(self.units_short_of(size)) => (size, permit),
            () = tokio::time::sleep(timeout) => return Err(NoRoom),
        };
        self.grow_to(capacity, permit.map_err(|_| NoRoom)?);
        Ok(())
    }

    fn units_short_of(&self, capacity: usize) -> u32 {
        let held = self.claim.0.iter().map(OwnedSemaphorePermit::num_permits).sum();
        capacity.div_ceil(UNIT).saturating_sub(held).try_into().unwrap_or(u32::MAX)
    }

    fn grow_to(&mut self, capacity: usize, permit: OwnedSemaphorePermit) {
        self.claim.0.push(permit);
        self.bytes.reserve_exact(capacity.saturating_sub(self.bytes.len()));
    }
}
