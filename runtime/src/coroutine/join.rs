//! Starting coroutines, and waiting for their end.

use crate::{
    Error, Id, Outcome, Result, outcome,
    sched::{
        end::End,
        fiber::{self, Job, Value},
        origin::{Name, Origin, Site},
        registry,
        worker::Worker,
    },
};
use parking_lot::Mutex;
use std::{fmt, marker::PhantomData, panic::Location, sync::Arc, time::Duration};

/// The right to a coroutine's result. Call [`join`](Self::join) to get it, or [`detach`](Self::detach) to go on without.
#[must_use = "an error of this coroutine would be lost: add `.detach()` to have it logged, or call `.join()`"]
pub struct JoinHandle<T> {
    pub(crate) id: Id,
    pub(crate) site: Site,
    pub(crate) progress: Progress,
    result: PhantomData<fn() -> T>,
}

pub(crate) enum Progress {
    /// It ended inside `go`.
    Ended(Mutex<Result<Value>>),
    Started(Arc<End>),
}

/// Starts a coroutine on the caller's worker. It runs at once, until it first waits or ends; then `go` returns.
///
/// It may outlive its parent. A panic ends only this coroutine, after its defers. [`JoinHandle::join`] waits for what it
/// returns, and [`JoinHandle::detach`] has its `Err` logged instead.
///
/// # Errors
/// `Limit` at [`max_coroutine`](crate::max_coroutine), and `Misuse` outside [`run`](crate::run).
#[doc(alias = "create")]
#[inline]
#[track_caller]
pub fn go<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    start(&*Worker::required("co::go")?, fiber::job(f), Location::caller())
}

/// Starts `job`, which must return a `T`.
#[inline]
pub(crate) fn start<T>(worker: &Worker, job: Job, site: Site) -> Result<JoinHandle<T>> {
    let (id, progress) = start_job(worker, job, site)?;
    Ok(JoinHandle { id, site, progress, result: PhantomData })
}

#[inline]
fn start_job(worker: &Worker, job: Job, site: Site) -> Result<(Id, Progress)> {
    let fiber = worker.reserve()?;
    fiber.launching.set(true);
    let id = Id::next(worker.remote.is_background);
    worker.launch_child(&fiber, id, job, site);
    fiber.launching.set(false);
    let progress = match fiber.outcome.take() {
        Some(outcome) => Progress::Ended(Mutex::new(outcome)),
        None => Progress::Started(fiber.record.end_of(id).expect("a coroutine without an outcome is alive")),
    };
    Ok((id, progress))
}

impl<T: 'static> JoinHandle<T> {
    /// The coroutine's id.
    pub fn id(&self) -> Id {
        self.id
    }

    /// Whether the coroutine and its defers have ended.
    pub fn is_finished(&self) -> bool {
        match &self.progress {
            Progress::Ended(_) => true,
            Progress::Started(end) => end.event.is_set(),
        }
    }

    /// Suspends until the coroutine and its defers have ended, and returns its result.
    ///
    /// To wait with a time limit and keep the handle, call [`join_timeout`] with its id first.
    ///
    /// # Errors
    /// `Panicked` if it or a defer panicked, `Canceled` if it was unwound, and otherwise as for [`join`].
    #[inline]
    pub fn join(self) -> Result<T> {
        let outcome = match self.progress {
            Progress::Ended(outcome) => outcome.into_inner(),
            Progress::Started(end) => {
                join_ends(std::slice::from_ref(&end), None)?;
                end.outcome.lock().take().expect("only the handle takes the outcome")
            }
        };
        outcome.map(|value| *value.downcast().expect("the job returns a `T`"))
    }
}

impl<T: 'static, E: From<Error> + 'static> JoinHandle<Result<T, E>> {
    /// [`join`](Self::join) for a coroutine that can fail, with one `Result` for both kinds of failure.
    pub fn try_join(self) -> Result<T, E> {
        self.join()?
    }
}

impl<T: 'static> JoinHandle<T> {
    /// Lets the coroutine run on its own. If it returns an `Err`, that is logged. Returns its id.
    #[inline]
    pub fn detach(self) -> Id
    where
        T: Outcome,
    {
        let Self { id, site, progress, .. } = self;
        let heir = move |outcome: Result<Value>| {
            // A panic has been printed already, and a cancel was asked for.
            if let Some(outcome) = outcome.ok().and_then(|value| value.downcast::<T>().ok()) {
                report(&*outcome, id, site);
            }
        };
        match progress {
            Progress::Ended(outcome) => heir(outcome.into_inner()),
            Progress::Started(end) => *end.heir.lock() = Some(Box::new(heir)),
        }
        id
    }
}

/// Logs the failure of a coroutine that nobody joins.
pub(super) fn report(outcome: &impl Outcome, id: Id, site: Site) {
    outcome::report(outcome, format_args!("{}", Name { id, origin: Origin::Site(site) }));
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JoinHandle").field(&self.id).finish()
    }
}

/// Suspends until all these coroutines and their defers have ended. Those that already have are skipped.
///
/// # Errors
/// `Misuse` if the caller is among them, and otherwise as for [`wait`](crate::wait). They carry on.
pub fn join(ids: impl IntoIterator<Item = Id>) -> Result<()> {
    join_ends(&ends_of(ids), None)
}

/// Like [`join`], but fails with `TimedOut` after `timeout`.
pub fn join_timeout(ids: impl IntoIterator<Item = Id>, timeout: Duration) -> Result<()> {
    join_ends(&ends_of(ids), Some(timeout))
}

fn ends_of(ids: impl IntoIterator<Item = Id>) -> Vec<Arc<End>> {
    ids.into_iter().filter_map(|id| registry::find(id)?.end_of(id)).collect()
}

fn join_ends(ends: &[Arc<End>], timeout: Option<Duration>) -> Result<()> {
    let caller = crate::id();
    if ends.iter().any(|end| Some(end.id) == caller) {
        return Err(Error::misuse("a coroutine cannot join itself"));
    }
    End::wait_all(ends, "join", timeout)
}
