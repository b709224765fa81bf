use crate::{
    Error, ErrorKind, Result,
    sched::{
        deadlines,
        suspend::{Limit, with_limit},
    },
};
use std::time::Duration;

/// Calls `f` with a time limit: once `duration` has passed, each wait inside fails with `TimedOut`.
///
/// Nothing unwinds, and code that does not wait is not interrupted. Limits nest, and the earliest holds. Coroutines
/// started inside with [`go`](crate::go) do not inherit it.
///
/// # Errors
/// `TimedOut` if the limit failed a wait. What `f` returned is then dropped, unless a call inside has ended with
/// an unknown outcome: then it is returned, so that its error is not taken for a plain timeout.
pub fn timeout<T>(duration: Duration, f: impl FnOnce() -> T) -> Result<T> {
    let own = deadlines::after(duration);
    with_limit(|limit| {
        let outer = limit.get();
        let at = own.into_iter().chain(outer.at).min();
        limit.set(Limit { at, ..Limit::default() });
        scopeguard::defer! {
            let Limit { hit, keeps_value, .. } = limit.get();
            let hit = outer.hit || (hit && at == outer.at);
            limit.set(Limit { at: outer.at, hit, keeps_value: outer.keeps_value || keeps_value });
        }
        let value = f();
        if limit.get().hit && !limit.get().keeps_value { Err(ErrorKind::TimedOut.into()) } else { Ok(value) }
    })
}

/// [`timeout`] for a closure that can fail, with one `Result` for both kinds of failure.
pub fn try_timeout<T, E: From<Error>>(duration: Duration, f: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    timeout(duration, f)?
}
