//! A scope whose children can fail.

use super::{
    first_error::FirstError,
    scope::{Scope, ScopedJoinHandle, scope},
};
use crate::{Error, Id, sched::origin::Site};
use std::{
    fmt::{self, Display},
    panic::Location,
    sync::Arc,
};

/// Starts coroutines that can fail, and that may borrow whatever outlives the call of [`try_scope`].
pub struct TryScope<'scope, 'env: 'scope, E: Display> {
    scope: Scope<'scope, 'env>,
    first_error: Arc<FirstError<E>>,
}

/// The right to the result of a coroutine of a [`TryScope`]. If it is dropped, an error goes to the scope.
pub struct TryJoinHandle<'scope, T, E: Display>(ScopedJoinHandle<'scope, ChildResult<T, E>>);

/// A child's result, whose error goes to the scope unless somebody takes it.
struct ChildResult<T, E: Display> {
    result: Option<Result<T, E>>,
    site: Site,
    first_error: Arc<FirstError<E>>,
}

impl<T, E: Display> Drop for ChildResult<T, E> {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.result.take() {
            self.first_error.offer(error, self.site);
        }
    }
}

/// [`scope`] for code that can fail, with one `Result` for every kind of failure.
///
/// An error cancels nothing: all children run to their end.
///
/// # Errors
/// That of `f`, or else the first of a child that nobody joined. Any further ones are logged. Otherwise as for [`scope`].
pub fn try_scope<'env, T, E>(f: impl for<'scope> FnOnce(TryScope<'scope, 'env, E>) -> Result<T, E>) -> Result<T, E>
where
    E: From<Error> + Display + Send + 'env,
{
    let first_error = Arc::new(FirstError::default());
    let mut own_error = None;
    let value =
        scope(|scope| f(TryScope { scope, first_error: first_error.clone() }).map_err(|error| own_error = Some(error)));
    own_error.map_or(Ok(()), Err)?;
    let value = value?.expect("`f` left no error");
    first_error.take().map_or(Ok(value), Err)
}

impl<'scope, E: From<Error> + Display + Send + 'scope> TryScope<'scope, '_, E> {
    /// Like [`go`](crate::go), but `f` may borrow.
    #[track_caller]
    pub fn go<T: Send + 'scope>(
        &self,
        f: impl FnOnce() -> Result<T, E> + Send + 'scope,
    ) -> Result<TryJoinHandle<'scope, T, E>, E> {
        let (site, first_error) = (Location::caller(), self.first_error.clone());
        Ok(TryJoinHandle(self.scope.go(move || ChildResult { result: Some(f()), site, first_error })?))
    }
}

impl<T, E: From<Error> + Display> TryJoinHandle<'_, T, E> {
    /// The coroutine's id.
    pub fn id(&self) -> Id {
        self.0.id()
    }

    /// As [`JoinHandle::try_join`](crate::JoinHandle::try_join). Suspends.
    pub fn join(self) -> Result<T, E> {
        self.0.join()?.result.take().expect("only the handle takes the result")
    }
}

impl<E: Display> Clone for TryScope<'_, '_, E> {
    fn clone(&self) -> Self {
        Self { scope: self.scope, first_error: self.first_error.clone() }
    }
}

impl<E: Display> fmt::Debug for TryScope<'_, '_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TryScope").finish_non_exhaustive()
    }
}

impl<T, E: Display> fmt::Debug for TryJoinHandle<'_, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TryJoinHandle").field(&self.0.id()).finish()
    }
}
