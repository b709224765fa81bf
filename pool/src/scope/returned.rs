//! What `#[with_conn]` calls.

use super::{Lend, Scope, TransactWithOptions};

/// The return type of a `#[with_conn]` function, where `F` is the error of the lent type. Going through it
/// turns a wrong return type into one clear error, where calling [`Scope::run`] directly gives two.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a `#[with_conn]` function cannot return `{Self}`",
    label = "getting a connection can fail, so return a `Result` whose error has `From<pool::Error>`"
)]
pub trait Returned<F>: Sized {
    #[track_caller]
    fn run<C: Lend<Error = F>>(scope: Scope<C>, body: impl FnOnce(&C) -> Self) -> Self;

    #[track_caller]
    fn run_with_retry<C: TransactWithOptions<Error = F>>(
        scope: Scope<C>,
        retries: u32,
        body: impl FnMut(&C) -> Self,
    ) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T, F, E: From<F>> Returned<F> for Result<T, E> {
    fn run<C: Lend<Error = F>>(scope: Scope<C>, body: impl FnOnce(&C) -> Self) -> Self {
        scope.run(body)
    }

    fn run_with_retry<C: TransactWithOptions<Error = F>>(
        scope: Scope<C>,
        retries: u32,
        body: impl FnMut(&C) -> Self,
    ) -> Self {
        scope.run_with_retry(retries, body)
    }
}
