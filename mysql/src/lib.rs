//! A pooled MySQL and MariaDB client for coroutines.
//!
//! Build a [`Pool`] once, then run statements on a [`Conn`] from `#[with_conn]`, [`Pool::with_conn`] or
//! [`Pool::acquire`].

mod conn;
mod manager;
mod params;
mod pool;
mod row;
mod servers;
mod session;
mod shared;
mod sql;
mod statement;
mod timeout;
mod transaction;
mod url;
mod wire;

pub use conn::{Conn, Page, Rows};
pub use may_swoole_pool::Isolation;
use may_swoole_pool::{BoxError, Error, ErrorKind, Result};
pub use may_swoole_pool_macros::{FromRow, Params};
pub use mysql_common::Value;
pub use params::{IntoParam, Param, Params};
pub use pool::{Builder, Pool, Scope, ServerStats, Stats};
pub use row::{Cell, ColumnKey, FromRow, FromValue, Row, RowError, Stringified, json_encode};
#[cfg(feature = "sea-query")]
pub use sea_query;
