use std::{
    cell::Cell,
    fmt,
    num::NonZeroU64,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// Names a coroutine. Ids count from 1, are unique in the process, and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(NonZeroU64);

impl Id {
    /// The id as a number.
    pub fn get(self) -> u64 {
        self.0.get()
    }

    pub(crate) fn new(number: u64) -> Option<Self> {
        NonZeroU64::new(number).map(Self)
    }

    /// Threads take ids in blocks, so that they share no counter. The background worker's are out of the users' range.
    #[inline]
    pub(crate) fn next(is_background: bool) -> Self {
        const BLOCK: u64 = 1024;
        static TAKEN: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(1 << 62)];
        thread_local!(static LAST: Cell<u64> = const { Cell::new(0) });

        let mut last = LAST.get();
        if last.is_multiple_of(BLOCK) {
            last = TAKEN[usize::from(is_background)].fetch_add(BLOCK, Relaxed);
        }
        LAST.set(last + 1);
        Self(NonZeroU64::MIN.saturating_add(last))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
