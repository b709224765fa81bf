//! Inspecting and steering coroutines by id.

use crate::{
    Error, Id, Result, config,
    sched::{
        event::Event,
        fiber::{Fiber, Interrupt},
        registry::{self, Remote, WORKERS},
        suspend::Wakeup,
        worker::Worker,
    },
};
use std::sync::Arc;

/// The calling coroutine's id, or `None` outside a coroutine.
#[doc(alias = "getCid")]
pub fn id() -> Option<Id> {
    Worker::current()?.running_id()
}

/// The id of the coroutine that started the caller, even if it has ended. `None` in root, request and timer coroutines.
#[doc(alias = "getPcid")]
pub fn parent_id() -> Option<Id> {
    Fiber::current()?.record.parent.load()
}

/// Like [`parent_id`], for a live coroutine on any worker.
pub fn parent_id_of(id: Id) -> Option<Id> {
    let record = registry::find(id)?;
    let _alive = record.links_of(id)?;
    record.parent.load()
}

/// Whether this coroutine is alive, on any worker. It is until its last defer has ended.
pub fn exists(id: Id) -> bool {
    registry::find(id).is_some()
}

/// The live coroutines of the caller's worker, oldest first.
pub fn list() -> Vec<Id> {
    let Some(worker) = Worker::current().filter(|worker| !worker.remote.is_background) else { return Vec::new() };
    let mut ids: Vec<_> = worker.fibers.borrow().iter().filter_map(|(_, fiber)| fiber.id()).collect();
    ids.sort_unstable();
    ids
}

/// Counts of coroutines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Coroutines that are alive.
    pub coroutine_num: usize,
    /// The most that were alive at once. Over several workers, the sum of their peaks.
    pub coroutine_peak_num: usize,
    /// The highest id so far.
    pub coroutine_last_cid: Option<Id>,
    /// The stack size of a new coroutine, in bytes.
    pub stack_size: usize,
}

/// The counts of the caller's worker.
pub fn stats() -> Stats {
    sum(Worker::current().as_ref().map(|worker| &worker.remote))
}

/// The counts of all running workers together.
pub fn process_stats() -> Stats {
    sum(WORKERS.read().iter())
}

fn sum<'a>(workers: impl IntoIterator<Item = &'a Arc<Remote>>) -> Stats {
    let mut stats =
        Stats { coroutine_num: 0, coroutine_peak_num: 0, coroutine_last_cid: None, stack_size: config::stack_size() };
    for worker in workers.into_iter().filter(|worker| !worker.is_background) {
        stats.coroutine_num += worker.live.get() as usize;
        stats.coroutine_peak_num += worker.peak.get() as usize;
        stats.coroutine_last_cid = stats.coroutine_last_cid.max(Id::new(worker.last_id.get()));
    }
    stats
}

/// Has `f` called when the calling coroutine ends, also by a panic. The last one registered runs first.
///
/// A defer may wait, and may register another. If one panics, the rest still run.
///
/// # Panics
/// Outside a coroutine.
#[track_caller]
pub fn defer(f: impl FnOnce() + 'static) {
    let fiber = Fiber::current().expect("co::defer needs a coroutine: call it inside co::run");
    fiber.defers.borrow_mut().push(Box::new(f));
}

/// Suspends the caller until someone calls [`resume`] with its id. To let others run, sleep for `Duration::ZERO`.
///
/// # Errors
/// `Misuse` outside a coroutine, and otherwise as for [`wait`](crate::wait).
#[doc(alias = "yield", alias = "suspend")]
pub fn yield_() -> Result<()> {
    let fiber = Fiber::current().ok_or_else(|| Worker::missing("co::yield_"))?;
    let resumed = Arc::new(Event::default());
    fiber.record.links.lock().resume = Some(resumed.clone());
    scopeguard::defer!(fiber.record.links.lock().resume = None);
    resumed.wait("yield_", None)
}

/// Continues a coroutine that is in [`yield_`]. On the caller's worker, it runs before this returns.
///
/// # Errors
/// `Misuse` if it is not in `yield_`, or has ended.
pub fn resume(id: Id) -> Result<()> {
    let resumed = registry::find(id).and_then(|record| record.links_of(id)?.resume.take());
    let resumed = resumed.ok_or_else(|| Error::misuse(format_args!("coroutine {id} is not waiting in co::yield_")))?;
    resumed.set().for_each(Wakeup::run);
    Ok(())
}

/// Fails a coroutine's current wait with `Canceled`. Nothing unwinds, and it may wait again.
///
/// On the caller's worker it runs before this returns. If its wait has just succeeded, the next one fails instead.
/// Returns false for a coroutine that has ended, for the caller itself, and for one that is now running the caller.
pub fn cancel(id: Id) -> bool {
    interrupt(id, Interrupt::Fail)
}

/// Like [`cancel`], but unwinds the coroutine from its wait with the payload [`Canceled`](crate::Canceled).
///
/// Its destructors and defers run, and its children carry on. Under `panic = "abort"` this is the same as `cancel`.
pub fn cancel_unwind(id: Id) -> bool {
    interrupt(id, Interrupt::Unwind)
}

pub(crate) fn interrupt(id: Id, interrupt: Interrupt) -> bool {
    let Some(record) = registry::find(id) else { return false };
    let slot = record.slot;
    match Worker::current() {
        Some(worker) if worker.remote.id == record.worker.id => worker.interrupt(slot, id, interrupt),
        _ => {
            record.worker.call(move |worker| _ = worker.interrupt(slot, id, interrupt));
            true
        }
    }
}

/// Whether the calling coroutine's last wait was canceled.
pub fn is_canceled() -> bool {
    Fiber::current().is_some_and(|fiber| fiber.was_canceled.get())
}
