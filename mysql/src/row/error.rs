//! The error of reading or encoding a row.

use std::{any::type_name, fmt};

use mysql_common::{Value, packets::Column};

/// A row does not fit the wanted type, or a value cannot become JSON.
///
/// The message names the column and the type, and never holds the value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowError(Box<str>);

impl RowError {
    pub(super) fn new(message: impl fmt::Display) -> RowError {
        RowError(message.to_string().into())
    }

    pub(super) fn mismatch<T>(column: &Column, value: &Value) -> RowError {
        let (name, wanted) = (column.name_str(), short_type_name::<T>());
        RowError::new(match value {
            Value::NULL => format!("column `{name}` is NULL, which does not fit `{wanted}`; use an `Option`"),
            _ => format!("the value of column `{name}` does not fit `{wanted}`"),
        })
    }
}

impl fmt::Display for RowError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for RowError {}

/// `Option<String>` rather than `core::option::Option<alloc::string::String>`.
pub(super) fn short_type_name<T>() -> String {
    let paths = type_name::<T>().split_inclusive(['<', '(', '[', ' ']);
    paths.map(|path| path.rsplit_once("::").map_or(path, |(_, name)| name)).collect()
}

pub(super) fn list_names(columns: &[Column]) -> String {
    columns.iter().map(|column| format!("`{}`", column.name_str())).collect::<Vec<_>>().join(", ")
}

impl From<RowError> for crate::Error {
    fn from(error: RowError) -> Self {
        Self::foreign(crate::ErrorKind::Row, error.into())
    }
}
