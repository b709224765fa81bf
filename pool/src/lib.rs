//! A coroutine pool for any kind of connection.
//!
//! Implement [`Manager`] for the connection, then call [`Pool::new`]. The oldest waiter gets the warmest connection.
//! Connecting, checking, cleaning and closing happen in the background, so a caller's timeout never wastes one.
//! A `#[with_conn]` function declares a [`Conn`] of that manager.

mod borrower;
mod error;
mod ledger;
mod manager;
mod pool;
mod prometheus;
mod scope;
mod settings;
mod stats;
mod timing;

pub use error::{BoxError, Error, ErrorKind, Result};
pub use manager::{Condition, Manager, Transactions};
pub use pool::{Pool, Pooled};
pub use prometheus::Metrics;
pub use scope::{Conn, ConnGuard, Isolation, Lend, Returned, Scope, ScopeOptions, Transact, TransactWithOptions};
pub use settings::Settings;
pub use stats::{Closed, Holder, Stats};
pub use timing::Timing;

/// What a client that is built on the pool needs. Not a public interface.
#[doc(hidden)]
pub mod driver {
    pub use crate::{
        borrower::Borrower,
        pool::{Lease, WeakPool},
        scope::{default_pool, find_open, set_default_pool, transaction, transaction_by, while_open},
        timing::Recorder,
    };
}
