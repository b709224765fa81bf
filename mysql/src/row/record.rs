//! One row of a result, and its getters.

use std::{borrow::Cow, fmt};

use mysql_common::{Value, packets::Column};

use super::{
    cell::{Cell, FromValue},
    error::{RowError, list_names},
    pdo::Stringified,
};

/// One row of a result. None of its methods suspends.
///
/// It serializes as an object in column order, with the types that PHP's PDO gives. When several columns have one
/// name, the last one's value counts, as with `PDO::FETCH_ASSOC`.
#[derive(Clone, PartialEq)]
pub struct Row(pub(super) mysql_common::Row);

impl Row {
    pub(crate) fn new(row: mysql_common::Row) -> Row {
        Row(row)
    }

    /// The number of columns.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether the row has no columns.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names of the columns, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = Cow<'_, str>> {
        self.0.columns_ref().iter().map(Column::name_str)
    }

    /// Copies the value of a column, given by name or by position from 0.
    ///
    /// # Errors
    ///
    /// If there is no such column, or its value does not fit `T`. Only an `Option` takes `NULL`.
    pub fn get<T: FromValue>(&self, column: impl ColumnKey) -> Result<T, RowError> {
        let position = column.position_in(self)?;
        let column = &self.0.columns_ref()[position];
        let value = self.0.as_ref(position).ok_or_else(|| self.taken(position))?;
        Cell { column, value }.read().ok_or_else(|| RowError::mismatch::<T>(column, value))
    }

    /// Like [`get`](Row::get), but moves the value out. Reading the column again is an error, and it serializes as
    /// `null`.
    ///
    /// # Errors
    ///
    /// As for `get`. The row then keeps the value.
    pub fn take<T: FromValue>(&mut self, column: impl ColumnKey) -> Result<T, RowError> {
        let position = column.position_in(self)?;
        let mut value: Value = self.0.take(position).ok_or_else(|| self.taken(position))?;
        let column = &self.0.columns_ref()[position];
        let converted = T::take_value(column, &mut value).ok_or_else(|| RowError::mismatch::<T>(column, &value));
        converted.inspect_err(|_| self.0.place(position, value))
    }

    /// Makes the row serialize every value but `NULL` as a string.
    pub fn stringified(self) -> Stringified {
        Stringified(self)
    }

    fn taken(&self, position: usize) -> RowError {
        RowError::new(format_args!("column `{}` was already taken", self.0.columns_ref()[position].name_str()))
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What picks a column of a [`Row`]: its name, or its position from 0.
pub trait ColumnKey {
    /// The position of the column.
    ///
    /// # Errors
    ///
    /// If `row` has no such column.
    fn position_in(self, row: &Row) -> Result<usize, RowError>;
}

impl ColumnKey for usize {
    fn position_in(self, row: &Row) -> Result<usize, RowError> {
        if self < row.len() { Ok(self) } else { Err(no_column(row, format_args!("at position {self}"))) }
    }
}

impl ColumnKey for &str {
    fn position_in(self, row: &Row) -> Result<usize, RowError> {
        let position = row.0.columns_ref().iter().rposition(|column| column.name_ref() == self.as_bytes());
        position.ok_or_else(|| no_column(row, format_args!("`{self}`")))
    }
}

fn no_column(row: &Row, wanted: fmt::Arguments<'_>) -> RowError {
    RowError::new(format_args!("there is no column {wanted}; the row has {}", list_names(row.0.columns_ref())))
}
