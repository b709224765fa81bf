//! One row of a result, and its getters.

use std::{borrow::Cow, fmt};

use mysql_common::{FromValueError, Value, constants::ColumnType::MYSQL_TYPE_BIT, packets::Column, prelude::FromValue};

use super::{
    error::{RowError, list_names},
    pdo::{Stringified, bits},
    text,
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
        self.convert(position, self.0.as_ref(position).cloned())
    }

    /// Like [`get`](Row::get), but moves the value out. Reading the column again is an error, and it serializes as
    /// `null`.
    ///
    /// # Errors
    ///
    /// As for `get`. The row then keeps the value.
    pub fn take<T: FromValue>(&mut self, column: impl ColumnKey) -> Result<T, RowError> {
        let position = column.position_in(self)?;
        if self.0.columns_ref()[position].column_type() == MYSQL_TYPE_BIT {
            return self.get(position).inspect(|_| drop(self.0.take::<Value, _>(position)));
        }
        match self.0.take_opt(position) {
            Some(Ok(converted)) => Ok(converted),
            Some(Err(FromValueError(value))) => {
                let converted = self.convert_text(position, &value);
                converted.inspect_err(|_| self.0.place(position, value))
            }
            None => self.convert(position, None),
        }
    }

    /// Makes the row serialize every value but `NULL` as a string.
    pub fn stringified(self) -> Stringified {
        Stringified(self)
    }

    fn convert<T: FromValue>(&self, position: usize, value: Option<Value>) -> Result<T, RowError> {
        let Some(value) = value else {
            let name = self.0.columns_ref()[position].name_str();
            return Err(RowError::new(format_args!("column `{name}` was already taken")));
        };
        let number = bit_number(&self.0.columns_ref()[position], &value);
        let value = number.filter(|_| T::from_value_opt(Value::from(NOT_TEXT)).is_err()).unwrap_or(value);
        T::from_value_opt(value).or_else(|FromValueError(value)| self.convert_text(position, &value))
    }

    /// Lets whatever converts from a text query, such as a date into a `String`, convert from a prepared one too.
    fn convert_text<T: FromValue>(&self, position: usize, value: &Value) -> Result<T, RowError> {
        let column = &self.0.columns_ref()[position];
        text::as_text_value(column, value)
            .and_then(|text| T::from_value_opt(text).ok())
            .ok_or_else(|| RowError::mismatch::<T>(column, value))
    }
}

/// Only a type that is meant for raw bytes converts from these.
pub(super) const NOT_TEXT: [u8; 1] = [0xFF];

/// The number in a `BIT` column. Its raw bytes would be taken for digits.
pub(super) fn bit_number(column: &Column, value: &Value) -> Option<Value> {
    match value {
        Value::Bytes(bytes) if column.column_type() == MYSQL_TYPE_BIT => Some(Value::UInt(bits(bytes))),
        _ => None,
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
