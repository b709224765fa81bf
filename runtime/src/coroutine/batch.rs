//! Running many tasks at once.

use super::{
    first_error::FirstError,
    scope::{scope, start_task},
};
use crate::{Error, ErrorKind, Result, sched::end::End};
use parking_lot::Mutex;
use std::{fmt::Display, panic::Location, sync::Arc, time::Duration};

/// Runs each task in its own coroutine, suspends until all have returned, and returns their results in input order.
///
/// The tasks may borrow. Box them as `Box<dyn FnOnce() -> T + Send>` to mix different closures, and use [`scope`] to mix
/// types of result.
///
/// # Errors
/// As for [`scope`] and [`go`](crate::go). Either way, every task that was started has ended.
#[track_caller]
pub fn batch<T: Send>(tasks: impl IntoIterator<Item = impl FnOnce() -> T + Send>) -> Result<Vec<T>> {
    let site = Location::caller();
    let mut tasks: Vec<_> = tasks.into_iter().map(|task| (Some(task), None)).collect();
    scope(|scope| {
        tasks.iter_mut().try_for_each(|(task, value)| {
            scope.go_task(move || *value = task.take().map(|task| task()), site).map(drop)
        })
    })??;
    tasks.into_iter().map(|(_, value)| value.ok_or_else(|| ErrorKind::Canceled.into())).collect()
}

/// Like [`batch`], but returns after `timeout` at the latest. A late task gives `None` and keeps running.
#[track_caller]
pub fn batch_timeout<T: Send + 'static>(
    tasks: impl IntoIterator<Item = impl FnOnce() -> T + Send + 'static>,
    timeout: Duration,
) -> Result<Vec<Option<T>>> {
    let (mut ends, mut values) = (Vec::new(), Vec::new());
    for task in tasks {
        let slot = Arc::new(Mutex::new(None));
        values.push(slot.clone());
        let job = move || {
            let value = task();
            *slot.lock() = Some(value);
        };
        ends.push(start_task(job, Location::caller())?);
    }
    // A limit of its own tells this timeout from that of a block around it.
    match crate::timeout(Duration::MAX, || End::wait_all(&ends, "batch", Some(timeout)))? {
        Err(error) if error.kind() != ErrorKind::TimedOut => return Err(error),
        _ => {}
    }
    ends.iter().find_map(|end| end.panic()).map_or(Ok(()), Err)?;
    Ok(values.iter().map(|value| value.lock().take()).collect())
}

/// Calls `f` on each item, each in its own coroutine. Otherwise as [`batch`]. Suspends.
#[track_caller]
pub fn map<I: Send, T: Send>(items: impl IntoIterator<Item = I>, f: impl Fn(I) -> T + Sync) -> Result<Vec<T>> {
    let f = &f;
    batch(items.into_iter().map(|item| move || f(item)))
}

/// [`map`] for a closure that can fail. All calls run to their end. Suspends.
///
/// # Errors
/// That of the call that failed first; any further ones are logged. Otherwise as for [`batch`].
#[track_caller]
pub fn try_map<I: Send, T: Send, E: From<Error> + Display + Send>(
    items: impl IntoIterator<Item = I>,
    f: impl Fn(I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let (site, first_error) = (Location::caller(), FirstError::default());
    let values = map(items, |item| f(item).map_err(|error| first_error.offer(error, site)).ok())?;
    first_error.take().map_or_else(|| Ok(values.into_iter().flatten().collect()), Err)
}

/// Calls `f` in `count` coroutines at once. Otherwise as [`batch`]. Suspends.
#[track_caller]
pub fn parallel(count: usize, f: impl Fn() + Sync) -> Result<()> {
    let site = Location::caller();
    scope(|scope| (0..count).try_for_each(|_| scope.go_task(&f, site).map(drop)))?
}
