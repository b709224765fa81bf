//! A pool for any kind of connection. The MySQL [`Pool`](crate::Pool) is built on it.
//!
//! Implement [`Manager`] for the connection, then call [`Pool::new`]. The oldest waiter gets the warmest connection.
//! Connecting, checking, cleaning and closing happen in the background, so a caller's timeout never wastes one.

mod borrower;
mod jobs;
mod ledger;
mod manager;
mod pool;
mod settings;
mod stats;

pub(crate) use borrower::Borrower;
pub use manager::{Condition, Manager};
pub(crate) use pool::{Lease, WeakPool};
pub use pool::{Pool, Pooled};
pub use settings::Settings;
pub(crate) use settings::{forward_settings, with_each_setting};
pub use stats::{Closed, Holder, Stats};
