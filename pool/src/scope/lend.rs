//! The traits through which `#[with_conn]` reaches the pool of the type that a function declares.

use std::panic::Location;

use crate::{Error, Result};

/// The isolation level of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// `READ UNCOMMITTED`
    ReadUncommitted,
    /// `READ COMMITTED`
    ReadCommitted,
    /// `REPEATABLE READ`, the default of MySQL and MariaDB.
    RepeatableRead,
    /// `SERIALIZABLE`
    Serializable,
}

/// The options of a scope. Only a type with [`TransactWithOptions`] ever gets other than the default ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScopeOptions {
    /// The level that the scope's transaction asks for.
    pub isolation: Option<Isolation>,
    /// Whether the scope is declared `read_only`.
    pub read_only: bool,
}

/// A type that a `#[with_conn]` function can declare. [`Conn`](super::Conn) implements it for any manager.
#[diagnostic::on_unimplemented(
    message = "`#[with_conn]` cannot lend a `{Self}`",
    label = "declare `&pool::Conn`, or `&pool::generic::Conn<M>` where `M` is the `Manager` of this type"
)]
pub trait Lend: Sized + 'static {
    /// What `pool = ...` must name. Each such type has one default pool.
    type Pool: Clone + Send + Sync + 'static;

    /// The error of this type's own methods, which is what a function's error must have a `From` for.
    type Error;

    /// Turns a failure of the pool into that error.
    fn error(error: Error) -> Self::Error;

    /// Calls `body` with the handle of an outer scope on `pool`, or else with a new one. `line` is the user's call.
    fn lend<T, E: From<Self::Error>>(
        pool: Self::Pool,
        options: ScopeOptions,
        line: &'static Location<'static>,
        body: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<T, E>;
}

/// A lent type that has transactions. They nest, and each `begin` ends in a successful `commit` or in a `rollback`.
#[diagnostic::on_unimplemented(message = "`{Self}` has no transactions", label = "remove `transaction`")]
pub trait Transact: Lend {
    /// Starts a transaction.
    fn begin(&self, options: ScopeOptions) -> Result<()>;

    /// Commits the innermost transaction. If this fails, `rollback` follows.
    fn commit(&self) -> Result<()>;

    /// Ends the innermost transaction, and returns whether it lost a conflict and can safely run again.
    fn rollback(&self) -> bool;
}

/// A lent type that honours [`ScopeOptions`] and recognizes conflicts.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not support `isolation`, `read_only` or `retry`",
    label = "remove that option"
)]
pub trait TransactWithOptions: Transact {}
