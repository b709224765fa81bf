//! A coroutine connection pool, and a MySQL client for it.

mod row;
mod sql;
mod url;

pub use may_swoole_pool_macros::FromRow;
pub use mysql_common::prelude::FromValue;
pub use row::{ColumnKey, FromRow, Row, RowError, Stringified, json_encode};
