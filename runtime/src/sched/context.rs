use super::{fiber::Fiber, registry};
use crate::Id;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::{
    any::{Any, TypeId},
    fmt,
    sync::Arc,
};

/// A coroutine's own values, one of each type. They are not inherited, and are dropped after its defers.
#[derive(Clone)]
pub struct Context(Arc<Mutex<FxHashMap<TypeId, Arc<dyn Any + Send + Sync>>>>);

/// The calling coroutine's context, or `None` outside a coroutine.
#[doc(alias = "getContext")]
pub fn context() -> Option<Context> {
    Some(Fiber::current()?.record.links.lock().context.get_or_insert_with(Context::new).clone())
}

/// The context of a coroutine on any worker, or `None` once it has ended.
pub fn context_of(id: Id) -> Option<Context> {
    Some(registry::find(id)?.links_of(id)?.context.get_or_insert_with(Context::new).clone())
}

impl Context {
    fn new() -> Self {
        Self(Arc::default())
    }

    /// Stores `value`, and returns the one of its type that it replaces.
    pub fn insert<T: Any + Send + Sync>(&self, value: T) -> Option<Arc<T>> {
        self.0.lock().insert(TypeId::of::<T>(), Arc::new(value))?.downcast().ok()
    }

    /// The value of type `T`.
    pub fn get<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.0.lock().get(&TypeId::of::<T>())?.clone().downcast().ok()
    }

    /// Takes out the value of type `T`.
    pub fn remove<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.0.lock().remove(&TypeId::of::<T>())?.downcast().ok()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("values", &self.0.lock().len()).finish()
    }
}
