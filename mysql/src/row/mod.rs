//! Rows: their values as Rust types, and as PHP's PDO and `json_encode` give them.

mod convert;
mod error;
mod float;
mod json;
mod pdo;
mod record;
#[cfg(test)]
mod tests;
mod text;

pub use convert::FromRow;
pub use error::RowError;
pub use json::json_encode;
pub use pdo::Stringified;
pub use record::{ColumnKey, Row};
