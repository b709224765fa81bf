use crate::{
    Result,
    sched::{
        suspend::{Stop, Wait, check_interrupt, suspend},
        worker::Worker,
    },
};
use std::{
    task::Poll,
    time::{Duration, Instant},
};

/// Suspends the caller for at least `duration`. `Duration::ZERO` lets the coroutines that are ready run first.
///
/// # Errors
/// As for [`wait`](crate::wait).
pub fn sleep(duration: Duration) -> Result<()> {
    // With no overdue deadline to wait behind, the back of the ready queue is the same place and far cheaper.
    let is_punctual = |worker: &Worker| worker.deadlines.borrow().first().is_none_or(|at| at > Instant::now());
    if duration.is_zero() && Worker::current().as_deref().is_some_and(is_punctual) {
        let mut has_yielded = false;
        suspend(Wait::Time, None, |waiter| {
            if std::mem::replace(&mut has_yielded, true) {
                return Poll::Ready(());
            }
            waiter.waker.wake_by_ref();
            Poll::Pending
        })?;
        return check_interrupt();
    }
    match suspend(Wait::Time, Some(duration), |_| Poll::Pending) {
        Ok(()) | Err(Stop::Elapsed) => Ok(()),
        Err(Stop::Failed(error)) => Err(error),
    }
}
