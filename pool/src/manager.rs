//! What the pool needs to know about a kind of connection.

use std::time::Duration;

use crate::BoxError;

/// The state in which a borrower left a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// Ready for the next borrower.
    Clean,
    /// Ready for the next borrower, but gets [`Manager::clean`] if it stays idle for about a tenth of a second.
    CleanIfIdle,
    /// Needs [`Manager::clean`] first.
    Dirty,
    /// Must be closed.
    Broken,
}

/// Opens and looks after one kind of connection.
///
/// `connect`, `check`, `clean` and `close` run in background coroutines under the pool's time limits. They may
/// suspend, through `co::wait`, `co::blocking` or `co::with_hooks`, and must not block their thread. The other methods run in the
/// borrower and must neither suspend nor block.
pub trait Manager: Send + Sync + 'static {
    /// What the pool lends.
    type Connection: Send + 'static;

    /// What it connects to, as the label `server` of the Prometheus figures. It must hold no password.
    fn name(&self) -> String {
        std::any::type_name::<Self>().into()
    }

    /// Opens a connection.
    fn connect(&self) -> Result<Self::Connection, BoxError>;

    /// Makes a round trip on a connection that has been idle. An error closes it.
    fn check(&self, connection: &mut Self::Connection) -> Result<(), BoxError>;

    /// Whether the peer is known to have gone. Asked at every borrow.
    fn is_dead(&self, _connection: &mut Self::Connection) -> bool {
        false
    }

    /// Judges a connection as it is returned.
    fn condition(&self, _connection: &mut Self::Connection) -> Condition {
        Condition::Clean
    }

    /// Makes a dirty connection fit for the next borrower. An error closes it.
    fn clean(&self, _connection: &mut Self::Connection) -> Result<(), BoxError> {
        Ok(())
    }

    /// Ends a connection. Its place in the pool stays taken until this returns.
    fn close(&self, _connection: Self::Connection) {}

    /// How long the peer lets this connection stay silent. The pool checks it at half that time.
    fn peer_idle_timeout(&self, _connection: &Self::Connection) -> Duration {
        Duration::MAX
    }
}

/// A [`Manager`] whose connections have transactions, which `#[with_conn(transaction)]` needs.
///
/// `depth` is the number of transactions around this one. Above 0, use a savepoint or return an error. The methods run
/// in the borrower and may suspend. After an error from `commit` or `rollback` the pool closes the connection.
#[diagnostic::on_unimplemented(
    message = "`transaction` needs a manager that has transactions, and `{Self}` has none",
    label = "remove `transaction`, or implement `pool::generic::Transactions` for the manager"
)]
pub trait Transactions: Manager {
    /// Starts a transaction.
    fn begin(&self, connection: &mut Self::Connection, depth: u32) -> Result<(), BoxError>;

    /// Keeps what was done since the `begin` of this depth.
    fn commit(&self, connection: &mut Self::Connection, depth: u32) -> Result<(), BoxError>;

    /// Undoes what was done since the `begin` of this depth.
    fn rollback(&self, connection: &mut Self::Connection, depth: u32) -> Result<(), BoxError>;
}
