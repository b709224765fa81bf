//! Gives each coroutine its own `tracing` spans. A subscriber keeps the entered ones for each thread.

use std::{
    cell::{Cell, RefCell},
    iter,
};
use tracing::{Span, level_filters::LevelFilter};

/// Bounds the search in a subscriber whose current span does not follow `exit`.
const MAX_DEPTH: usize = 4096;

/// The spans of code that does not have the thread, innermost first.
#[derive(Default)]
pub(crate) struct Spans {
    saved: RefCell<Vec<Span>>,
    /// The parent's span, which being entered does not keep open.
    inherited: Cell<Option<Span>>,
}

/// Whether there can be any span.
#[inline]
pub(crate) fn are_in_use() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

fn current() -> Option<Span> {
    Some(Span::current()).filter(|span| !span.is_disabled())
}

impl Spans {
    /// Makes the caller's current span the only one.
    #[inline(never)]
    pub(crate) fn inherit(&self) {
        let span = current();
        self.saved.borrow_mut().extend(span.clone());
        self.inherited.set(span);
    }

    /// Lets the spans of a coroutine that has ended close.
    #[inline(never)]
    pub(crate) fn clear(&self) {
        drop((self.saved.take(), self.inherited.take()));
    }

    /// Exits the thread's spans, and keeps them.
    #[inline(never)]
    pub(crate) fn save(&self) {
        let exit = |span: &Span| _ = span.with_subscriber(|(id, subscriber)| subscriber.exit(id));
        self.saved.borrow_mut().extend(iter::from_fn(current).take(MAX_DEPTH).inspect(exit));
    }

    /// Enters the spans that were kept.
    #[inline(never)]
    pub(crate) fn restore(&self) {
        for span in self.saved.borrow_mut().drain(..).rev() {
            span.with_subscriber(|(id, subscriber)| subscriber.enter(id));
        }
    }
}
