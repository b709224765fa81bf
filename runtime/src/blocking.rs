//! Running blocking calls off the worker.

use crate::{
    ErrorKind, Result,
    sched::{fiber::catch, wait::wait},
};

/// Runs `f` on a pool of threads, and suspends the caller until it returns. For blocking and CPU-heavy calls.
///
/// # Errors
/// `Panicked` if `f` panics, and otherwise as for [`wait`](crate::wait). After a cancel or a timeout `f` still runs to its end.
pub fn blocking<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    wait(async { tokio::task::spawn_blocking(|| catch(f)).await })?.unwrap_or_else(|_| Err(ErrorKind::Canceled.into()))
}
