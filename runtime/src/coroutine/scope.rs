//! Coroutines that borrow from their parent.

use super::{
    control::{self, interrupt},
    join::{self, JoinHandle, Progress},
};
use crate::{
    Error, Id, Outcome, Result,
    sched::{
        end::End,
        fiber::{self, Fiber, Interrupt, Value, catch},
        origin::Site,
        suspend::{self, Limit, Wakeup},
        worker::Worker,
    },
    sys::{self, Extender},
};
use parking_lot::Mutex;
use std::{
    fmt,
    marker::PhantomData,
    mem,
    panic::{self, AssertUnwindSafe, Location},
    sync::Arc,
    thread,
};

/// Starts coroutines that may borrow whatever outlives the call of [`scope`].
#[derive(Clone, Copy)]
pub struct Scope<'scope, 'env: 'scope>(&'scope Extender<'scope, 'env, Children>);

/// Where each child's end is announced. Those that ended well are swept out as the list grows.
type Children = Mutex<Vec<Arc<End>>>;

/// The right to the result of a coroutine of a [`Scope`].
#[must_use = "an error of this coroutine would be lost: add `.detach()` to have it logged, or use `co::try_scope`"]
pub struct ScopedJoinHandle<'scope, T> {
    handle: JoinHandle<()>,
    slot: Arc<Mutex<Slot<T>>>,
    scope: PhantomData<&'scope ()>,
}

/// Where a child leaves its value.
enum Slot<T> {
    Empty,
    Filled(T),
    /// Nobody will take it, so the child passes it to this function.
    Detached(fn(&T, Id, Site)),
}

/// Calls `f`, then suspends until every coroutine that was started through its [`Scope`] has ended.
///
/// If `f` unwinds, or that last wait is canceled or runs into a [`timeout`](crate::timeout), the children are canceled.
/// The scope still waits for them, since they borrow from it. For children that can fail, use
/// [`try_scope`](crate::try_scope).
///
/// # Errors
/// `Panicked` if a child that nobody joined panicked. `Canceled` or `TimedOut` if the last wait was. `Misuse` outside
/// a coroutine.
///
/// # What a child may borrow
/// Anything that outlives the call:
/// ```
/// # use may_swoole_runtime as co;
/// let name = String::from("ann");
/// let _ = co::scope(|scope| scope.go(|| name.len()).map(drop));
/// ```
/// Not a local of `f`, which is dropped before the children end:
/// ```compile_fail,E0373
/// # use may_swoole_runtime as co;
/// let _ = co::scope(|scope| {
///     let name = String::from("ann");
///     scope.go(|| name.len()).map(drop)
/// });
/// ```
/// And neither the scope nor a handle can leave the call:
/// ```compile_fail,E0521
/// # use may_swoole_runtime as co;
/// let mut kept = None;
/// let _ = co::scope(|scope| kept = Some(scope));
/// ```
/// ```compile_fail,E0521
/// # use may_swoole_runtime as co;
/// let mut kept = None;
/// let _ = co::scope(|scope| kept = scope.go(|| 1).ok());
/// ```
pub fn scope<'env, T>(f: impl for<'scope> FnOnce(Scope<'scope, 'env>) -> T) -> Result<T> {
    let fiber = Fiber::current().ok_or_else(|| Worker::missing("co::scope"))?;
    if fiber.no_switch.get() {
        return Err(suspend::in_async_code().into());
    } else if thread::panicking() {
        return Err(suspend::while_unwinding().into());
    }
    sys::extend_lifetimes(Children::default(), |extender| {
        let scope = Scope(extender);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            let value = f(scope);
            scope.wait().map(|()| value)
        }));
        match outcome {
            Ok(Ok(value)) => extender.data.lock().iter().find_map(|end| end.panic()).map_or(Ok(value), Err),
            Ok(Err(error)) => {
                scope.cancel_and_wait(&fiber, Interrupt::Fail);
                Err(error)
            }
            Err(payload) => {
                let how = if payload.is::<crate::Canceled>() { Interrupt::Unwind } else { Interrupt::Fail };
                scope.cancel_and_wait(&fiber, how);
                panic::resume_unwind(payload)
            }
        }
    })
}

impl<'scope> Scope<'scope, '_> {
    /// Like [`go`](crate::go), but `f` may borrow.
    #[track_caller]
    pub fn go<T: Send + 'scope>(self, f: impl FnOnce() -> T + Send + 'scope) -> Result<ScopedJoinHandle<'scope, T>> {
        let (slot, site) = (Arc::new(Mutex::new(Slot::Empty)), Location::caller());
        let childs_slot = slot.clone();
        let job = self.0.erase(move || {
            let value = f();
            let mut slot = childs_slot.lock();
            if let (Slot::Detached(report), Some(id)) = (mem::replace(&mut *slot, Slot::Empty), control::id()) {
                drop(slot);
                report(&value, id, site);
            } else {
                *slot = Slot::Filled(value);
            }
        });
        let mut handle = join::start(&*Worker::required("Scope::go")?, fiber::job(job), site)?;
        handle.progress = Progress::Started(match handle.progress {
            Progress::Started(end) => self.add(end),
            Progress::Ended(outcome) => {
                let end = End::new(handle.id);
                end.announce(Some(outcome.into_inner())).for_each(Wakeup::queue);
                self.add(end)
            }
        });
        Ok(ScopedJoinHandle { handle, slot, scope: PhantomData })
    }

    /// Starts a task of a batch, which counts as ended when `f` has: before its defers, as in Swoole.
    pub(crate) fn go_task(self, f: impl FnOnce() + Send + 'scope, site: Site) -> Result<Arc<End>> {
        start_task(self.0.erase(f), site).map(|end| self.add(end))
    }

    fn add(self, end: Arc<End>) -> Arc<End> {
        let mut children = self.0.data.lock();
        if children.len() == children.capacity() {
            children.retain(|end| !end.event.is_set() || end.panic().is_some());
            let kept = children.len();
            children.reserve(kept);
        }
        children.push(end.clone());
        end
    }

    fn unfinished(self) -> Vec<Arc<End>> {
        self.0.data.lock().iter().filter(|end| !end.event.is_set()).cloned().collect()
    }

    fn wait(self) -> Result<()> {
        // Children may start more children.
        loop {
            match self.unfinished().as_slice() {
                [] => return Ok(()),
                children => End::wait_all(children, "scope", None)?,
            }
        }
    }

    /// Passes each cancel that the parent gets on to the children, until all have ended.
    fn cancel_and_wait(self, fiber: &Fiber, mut how: Interrupt) {
        let (limit, was_canceled) = (fiber.limit.replace(Limit::default()), fiber.was_canceled.get());
        loop {
            self.unfinished().iter().for_each(|child| _ = interrupt(child.id, how));
            match catch(|| self.wait()) {
                Ok(Ok(())) => break,
                Ok(Err(_)) => {}
                Err(_) => how = Interrupt::Unwind,
            }
        }
        fiber.limit.set(limit);
        fiber.was_canceled.set(was_canceled);
    }
}

/// Starts `job`, and runs whoever waits on the returned end as soon as `job` itself has ended.
pub(crate) fn start_task(job: impl FnOnce() + 'static, site: Site) -> Result<Arc<End>> {
    let worker = Worker::required("a batch")?;
    let fiber = worker.reserve()?;
    let end = End::new(Id::next(worker.remote.is_background));
    let announced = end.clone();
    let job = fiber::job(move || {
        let outcome = catch(job).map(|()| Box::new(()) as Value);
        announced.announce(Some(outcome)).for_each(Wakeup::run);
    });
    worker.launch_child(&fiber, end.id, job, site);
    Ok(end)
}

impl<T> ScopedJoinHandle<'_, T> {
    /// The coroutine's id.
    pub fn id(&self) -> Id {
        self.handle.id()
    }

    /// As [`JoinHandle::is_finished`].
    pub fn is_finished(&self) -> bool {
        self.handle.is_finished()
    }

    /// As [`JoinHandle::join`]. Suspends.
    pub fn join(self) -> Result<T> {
        self.handle.join()?;
        match mem::replace(&mut *self.slot.lock(), Slot::Empty) {
            Slot::Filled(value) => Ok(value),
            Slot::Empty | Slot::Detached(_) => unreachable!("a coroutine that ended well left its value"),
        }
    }
}

impl<T, E: From<Error>> ScopedJoinHandle<'_, Result<T, E>> {
    /// As [`JoinHandle::try_join`]. Suspends.
    pub fn try_join(self) -> Result<T, E> {
        self.join()?
    }
}

impl<T> ScopedJoinHandle<'_, T> {
    /// As [`JoinHandle::detach`]. The scope still waits for the coroutine.
    pub fn detach(self) -> Id
    where
        T: Outcome,
    {
        let before = mem::replace(&mut *self.slot.lock(), Slot::Detached(join::report));
        if let Slot::Filled(value) = before {
            join::report(&value, self.handle.id, self.handle.site);
        }
        self.handle.id
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScopedJoinHandle").field(&self.id()).finish()
    }
}
