//! Who is asking for a connection, and from which line.

use std::{
    panic::Location,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use may_swoole_runtime as co;

/// A flow of control. Borrowed connections cannot be sent, so one stays with the owner that took it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Owner {
    Coroutine(co::Id),
    /// A plain thread, or a coroutine of `may`'s own scheduler.
    Foreign(u64),
    /// The pool's own work, which never waits for a second connection.
    Pool,
}

impl Owner {
    #[inline]
    fn current() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        may::coroutine_local!(static FOREIGN: u64 = NEXT.fetch_add(1, Relaxed));
        co::id().map_or_else(|| Self::Foreign(FOREIGN.with(|id| *id)), Self::Coroutine)
    }

    /// The owners that must end before this one can go on.
    pub fn joined(self) -> Vec<Self> {
        match self {
            Self::Coroutine(id) => co::host::joined_by(id).into_iter().map(Self::Coroutine).collect(),
            Self::Foreign(_) | Self::Pool => Vec::new(),
        }
    }
}

/// Who holds or wants a lease.
#[derive(Clone, Copy, Debug)]
pub struct Borrower {
    pub(crate) owner: Owner,
    pub(crate) line: &'static Location<'static>,
}

impl Borrower {
    /// The calling coroutine or thread, at `line`.
    #[inline]
    pub fn current(line: &'static Location<'static>) -> Self {
        Self { owner: Owner::current(), line }
    }

    /// The pool's own work for a caller at `line`.
    pub fn on_behalf_of(line: &'static Location<'static>) -> Self {
        Self { owner: Owner::Pool, line }
    }
}
