//! What `#[with_conn]` calls.

use super::{Lend, Scope, TransactWithOptions};

/// The return type of a `#[with_conn]` function that is lent a `C`. Going through it turns a wrong return type into one
/// clear error, where calling [`Scope::run`] directly gives two.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a `#[with_conn]` function cannot return `{Self}`",
    label = "getting a connection can fail, so return a `Result` whose error has `From<pool::Error>`"
)]
pub trait Returned<C: Lend>: Sized {
    #[track_caller]
    fn run(scope: Scope<C>, body: impl FnOnce(&C) -> Self) -> Self;

    #[track_caller]
    fn run_with_retry(scope: Scope<C>, retries: u32, body: impl FnMut(&C) -> Self) -> Self
    where
        C: TransactWithOptions;
}

#[diagnostic::do_not_recommend]
impl<C: Lend, T, E: From<C::Error>> Returned<C> for Result<T, E> {
    fn run(scope: Scope<C>, body: impl FnOnce(&C) -> Self) -> Self {
        scope.run(body)
    }

    fn run_with_retry(scope: Scope<C>, retries: u32, body: impl FnMut(&C) -> Self) -> Self
    where
        C: TransactWithOptions,
    {
        scope.run_with_retry(retries, body)
    }
}
