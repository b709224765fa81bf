//! What a scope finds without being told: the default pool, and the handles of the scopes around it.

use std::{any::Any, cell::RefCell, rc::Rc, sync::OnceLock};

use crate::{Error, ErrorKind, Result};

// On a plain thread it is a thread-local.
may::coroutine_local!(static OPEN: RefCell<Vec<Rc<dyn Any>>> = RefCell::default());

/// The innermost handle of the caller's open scopes that is an `H` and `fits`.
pub fn find_open<H: Any>(fits: impl Fn(&H) -> bool) -> Option<Rc<H>> {
    OPEN.with(|open| {
        open.borrow().iter().rfind(|handle| handle.downcast_ref().is_some_and(&fits))?.clone().downcast().ok()
    })
}

/// Lets [`find_open`] find `handle` while `body` runs.
pub fn while_open<H: Any, T>(handle: Rc<H>, body: impl FnOnce() -> T) -> T {
    OPEN.with(|open| open.borrow_mut().push(handle));
    scopeguard::defer!(drop(OPEN.with(|open| open.borrow_mut().pop())));
    body()
}

/// A list of the default pools, one of each type. It only grows, so every call can read it without a lock.
struct Defaults(OnceLock<(Box<dyn Any + Send + Sync>, Box<Defaults>)>);

static DEFAULTS: Defaults = Defaults(OnceLock::new());

/// Makes `pool` the default one of its type, for the life of the process.
pub fn set_default_pool<P: Any + Send + Sync>(pool: P) -> Result<()> {
    let (mut list, mut new) = (&DEFAULTS, (Box::new(pool) as _, Box::new(Defaults(OnceLock::new()))));
    while let Err(refused) = list.0.set(new) {
        let (pool, rest) = list.0.wait();
        if pool.is::<P>() {
            return Err(Error::new(ErrorKind::Config, "the default pool is already set"));
        }
        (list, new) = (rest, refused);
    }
    Ok(())
}

/// The default pool of type `P`.
pub fn default_pool<P: Any>() -> Result<&'static P> {
    let problem =
        "there is no default pool: call `set_default` on one at start-up, or write `#[with_conn(pool = ...)]`";
    std::iter::successors(DEFAULTS.0.get(), |(_, rest)| rest.0.get())
        .find_map(|(pool, _)| pool.downcast_ref())
        .ok_or_else(|| Error::new(ErrorKind::Config, problem))
}
