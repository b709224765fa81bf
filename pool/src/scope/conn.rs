//! The handle that `#[with_conn]` lends for any manager.

use std::{
    cell::{Cell, RefCell, RefMut},
    fmt,
    ops::{Deref, DerefMut},
    panic::Location,
    rc::Rc,
};

use super::{Lend, Scope, ScopeOptions, Transact, default_pool, find_open, set_default_pool, while_open};
use crate::{BoxError, Error, ErrorKind, Manager, Pool, Pooled, Result, Transactions};

/// What a `#[with_conn]` function declares to get a connection of the manager `M`. Nested calls share it, so each use
/// goes through [`Self::get`].
pub struct Conn<M: Manager> {
    pool: Pool<M>,
    /// `None` once it has been given up.
    connection: RefCell<Option<Pooled<M>>>,
    /// How many transactions are open on it.
    depth: Cell<u32>,
}

impl<M: Manager> Conn<M> {
    /// The connection, until the result is dropped. Never suspends.
    ///
    /// # Errors
    /// `Usage` if the result of an earlier `get` still exists, as in a caller of this function. `ConnectionLost` if a
    /// panic or a failed commit or rollback has made the pool close the connection.
    pub fn get(&self) -> Result<ConnGuard<'_, M>> {
        let problem = "the connection is in use: drop the result of the earlier `get` first";
        let connection = self.connection.try_borrow_mut().map_err(|_| Error::new(ErrorKind::Usage, problem))?;
        if connection.is_none() {
            return Err(Error::new(ErrorKind::ConnectionLost, "the connection was closed after an earlier failure"));
        }
        Ok(ConnGuard(connection))
    }

    /// Ends the innermost transaction by `step`. If that fails, the connection's state is unknown, so it is closed.
    fn end(&self, step: fn(&M, &mut M::Connection, u32) -> Result<(), BoxError>, depth: u32) -> Result<()> {
        let mut guard = self.get()?;
        step(self.pool.manager(), &mut guard, depth).map_err(|error| {
            if let Some(connection) = guard.0.take() {
                connection.discard();
            }
            Error::foreign(ErrorKind::OutcomeUnknown, error)
        })
    }
}

impl<M: Manager> fmt::Debug for Conn<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conn").finish_non_exhaustive()
    }
}

impl<M: Manager> Lend for Conn<M> {
    type Pool = Pool<M>;
    type Error = Error;

    fn error(error: Error) -> Error {
        error
    }

    fn lend<T, E: From<Error>>(
        pool: Pool<M>,
        _: ScopeOptions,
        line: &'static Location<'static>,
        body: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(outer) = find_open(|conn: &Self| conn.pool.is(&pool)) {
            return body(&outer);
        }
        let connection = RefCell::new(Some(Pooled::new(pool.lease_now(line)?)));
        let conn = Rc::new(Self { pool, connection, depth: 0.into() });
        while_open(conn.clone(), || body(&conn))
    }
}

impl<M: Transactions> Transact for Conn<M> {
    fn begin(&self, _: ScopeOptions) -> Result<()> {
        let begun = self.pool.manager().begin(&mut *self.get()?, self.depth.get());
        begun.map_err(|error| Error::foreign(ErrorKind::Server, error))?;
        self.depth.update(|depth| depth + 1);
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        self.end(M::commit, self.depth.get() - 1)?;
        self.depth.update(|depth| depth - 1);
        Ok(())
    }

    fn rollback(&self) -> bool {
        self.depth.update(|depth| depth - 1);
        if let Err(error) = self.end(M::rollback, self.depth.get()) {
            tracing::debug!(%error, "closed a connection in place of a rollback");
        }
        false
    }
}

/// The connection of a [`Conn`]. If a panic drops it, the connection is closed, as it may be in the middle of a command.
pub struct ConnGuard<'a, M: Manager>(RefMut<'a, Option<Pooled<M>>>);

impl<M: Manager> Deref for ConnGuard<'_, M> {
    type Target = M::Connection;

    fn deref(&self) -> &M::Connection {
        self.0.as_ref().expect("a guard has a connection")
    }
}

impl<M: Manager> DerefMut for ConnGuard<'_, M> {
    fn deref_mut(&mut self) -> &mut M::Connection {
        self.0.as_mut().expect("a guard has a connection")
    }
}

impl<M: Manager> Drop for ConnGuard<'_, M> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.take();
        }
    }
}

impl<M: Manager> Pool<M> {
    /// Makes this the pool that `#[with_conn]` uses for a `Conn<M>` when it names none, for the life of the process.
    ///
    /// # Errors
    /// If this type of manager has one already.
    pub fn set_default(&self) -> Result<()> {
        set_default_pool(self.clone())
    }

    /// The pool that [`Self::set_default`] was called on.
    ///
    /// # Errors
    /// If there is none.
    pub fn default_pool() -> Result<&'static Self> {
        default_pool()
    }

    /// Runs `body` as `#[with_conn]` would. Suspends.
    ///
    /// # Errors
    /// Those of [`Self::acquire`], and the body's.
    #[track_caller]
    pub fn with_conn<T, E: From<Error>>(&self, body: impl FnOnce(&Conn<M>) -> Result<T, E>) -> Result<T, E> {
        self.scope().run(body)
    }

    /// The closure form of `#[with_conn(...)]` with options.
    pub fn scope(&self) -> Scope<Conn<M>> {
        Scope::on(self)
    }
}
