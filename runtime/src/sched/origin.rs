//! How a report names a coroutine.

use crate::Id;
use parking_lot::Mutex;
use std::{collections::BTreeSet, fmt, panic::Location};

/// Where in the source a coroutine was started.
pub(crate) type Site = &'static Location<'static>;

/// Says what a coroutine serves, such as `GET /users/{id} at src/main.rs:9:10`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(&'static String);

impl Label {
    /// Each distinct text is kept for good, so make labels at start, and never from a client's input.
    pub fn new(text: impl fmt::Display) -> Self {
        static TEXTS: Mutex<BTreeSet<&'static String>> = Mutex::new(BTreeSet::new());
        let (text, mut texts) = (text.to_string(), TEXTS.lock());
        let kept = texts.get(&text).copied().unwrap_or_else(|| Box::leak(Box::new(text)));
        texts.insert(kept);
        Self(kept)
    }
}

/// What tells a user which code a coroutine runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Site(Site),
    Label(Label),
}

/// The subject of a sentence about a coroutine.
#[derive(Clone, Copy)]
pub(crate) struct Name {
    pub(crate) id: Id,
    pub(crate) origin: Origin,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin {
            Origin::Site(site) => write!(f, "coroutine {}, started at {site},", self.id),
            Origin::Label(Label(text)) => write!(f, "coroutine {}, which serves {text},", self.id),
        }
    }
}
