//! What `#[with_conn]` calls.

use crate::{Conn, Error, Scope};

/// The return type of a `#[with_conn]` function. Going through it turns a wrong return type into one clear error,
/// where calling [`Scope::run`] directly gives two.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a `#[with_conn]` function cannot return `{Self}`",
    label = "getting a connection can fail, so return a `Result` whose error has `From<pool::Error>`"
)]
pub trait Returned: Sized {
    #[track_caller]
    fn run(scope: Scope, body: impl FnOnce(&Conn) -> Self) -> Self;

    #[track_caller]
    fn run_with_retry(scope: Scope, retries: u32, body: impl FnMut(&Conn) -> Self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T, E: From<Error>> Returned for Result<T, E> {
    fn run(scope: Scope, body: impl FnOnce(&Conn) -> Self) -> Self {
        scope.run(body)
    }

    fn run_with_retry(scope: Scope, retries: u32, body: impl FnMut(&Conn) -> Self) -> Self {
        scope.run_with_retry(retries, body)
    }
}
