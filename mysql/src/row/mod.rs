//! Rows: their values as Rust types, and as PHP's PDO and `json_encode` give them.

mod cell;
mod convert;
mod error;
mod float;
mod json;
mod pdo;
mod record;
mod temporal;
#[cfg(test)]
mod tests;
mod text;

pub use cell::{Cell, FromValue};
pub use convert::FromRow;
pub use error::RowError;
pub use json::json_encode;
pub use pdo::Stringified;
pub use record::{ColumnKey, Row};
