//! The typed values that middleware hands on.

use std::any::Any;
use std::sync::OnceLock;

/// A list that only grows, so that a value can be added through a shared reference while others are borrowed.
#[derive(Default)]
pub(super) struct Values(OnceLock<Box<Node<dyn Any + Send + Sync>>>);

struct Node<T: ?Sized> {
    next: Values,
    value: T,
}

impl Values {
    pub fn push(&self, value: impl Any + Send + Sync) {
        let mut node: Box<Node<dyn Any + Send + Sync>> = Box::new(Node { next: Self::default(), value });
        let mut end = self;
        loop {
            match end.0.get() {
                Some(taken) => end = &taken.next,
                None => match end.0.set(node) {
                    Ok(()) => return,
                    Err(refused) => node = refused,
                },
            }
        }
    }

    /// The `T` that was added last.
    pub fn latest<T: Any>(&self) -> Option<&T> {
        std::iter::successors(self.0.get(), |node| node.next.0.get())
            .filter_map(|node| node.value.downcast_ref())
            .last()
    }
}
