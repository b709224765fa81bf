//! A coroutine connection pool, and a MySQL client for it.
//!
//! Build a [`Pool`] once, then run statements on a [`Conn`] from `#[with_conn]`, [`Pool::with_conn`] or
//! [`Pool::acquire`]. For other kinds of connection there is the [`generic`] pool.

mod builder;
mod conn;
mod error;
pub mod generic;
mod pool;
mod prometheus;
mod returned;
mod row;
mod scope;
mod server;
mod shared;
mod sql;
mod stats;
mod timing;
mod url;
mod wire;

pub use builder::Builder;
pub use conn::{Conn, Isolation, Rows};
pub use error::{BoxError, Error, ErrorKind, Result};
pub use may_swoole_pool_macros::FromRow;
pub use mysql_common::{Value, params, params::Params, prelude::FromValue};
pub use pool::Pool;
pub use returned::Returned;
pub use row::{ColumnKey, FromRow, Row, RowError, Stringified, json_encode};
pub use scope::Scope;
pub use stats::{ServerStats, Stats};
pub use timing::Timing;
