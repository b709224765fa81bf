//! Turns a whole row into a Rust type.

use mysql_common::{FromRowError, Value, constants::ColumnType::MYSQL_TYPE_BIT, prelude::FromRow as FromColumns};

use super::{
    error::{RowError, list_names, short_type_name},
    record::{NOT_TEXT, Row, bit_number},
    text,
};

/// A type that a query can return for each row: a [`Row`], one value, a tuple of up to 12 values, or a struct with
/// `#[derive(FromRow)]`.
#[diagnostic::on_unimplemented(
    message = "a row cannot be read as `{Self}`",
    note = "use `Row`, a single value, a tuple, or a struct with `#[derive(FromRow)]`"
)]
pub trait FromRow: Sized {
    /// Converts the row. It runs while the reply is being read, so it cannot suspend or use the connection.
    ///
    /// # Errors
    ///
    /// If a column is missing, or its value does not fit.
    fn from_row(row: Row) -> Result<Self, RowError>;
}

impl FromRow for Row {
    fn from_row(row: Row) -> Result<Row, RowError> {
        Ok(row)
    }
}

#[diagnostic::do_not_recommend]
impl<T: FromColumns> FromRow for T {
    fn from_row(row: Row) -> Result<T, RowError> {
        T::from_row_opt(with_bit_numbers::<T>(row.0)).or_else(|FromRowError(mut row)| {
            // Whatever converts from a text query must convert from a prepared one too.
            for (position, column) in row.columns().iter().enumerate() {
                if let Some(text) = row.as_ref(position).and_then(|value| text::as_text_value(column, value)) {
                    row.place(position, text);
                }
            }
            T::from_row_opt(row).map_err(|FromRowError(row)| explain::<T>(&row))
        })
    }
}

/// Turns `BIT` columns into numbers, unless `T` wants their raw bytes.
fn with_bit_numbers<T: FromColumns>(mut row: mysql_common::Row) -> mysql_common::Row {
    if row.columns_ref().iter().all(|column| column.column_type() != MYSQL_TYPE_BIT) {
        return row;
    }
    let number = |position| Some((position, bit_number(&row.columns_ref()[position], row.as_ref(position)?)?));
    let numbers: Vec<_> = (0..row.len()).filter_map(number).collect();
    let mut probe = row.clone();
    numbers.iter().for_each(|(position, _)| probe.place(*position, Value::from(NOT_TEXT)));
    if T::from_row_opt(probe).is_err() {
        numbers.into_iter().for_each(|(position, number)| row.place(position, number));
    }
    row
}

/// A tuple's conversion does not say which column failed, so look for the one whose replacement makes it succeed.
fn explain<T: FromColumns>(row: &mysql_common::Row) -> RowError {
    const STAND_INS: [&str; 3] = ["0", "2000-01-01", "00:00:00"];
    let is_at_fault = |&position: &usize| {
        STAND_INS.iter().any(|&stand_in| {
            let mut mended = row.clone();
            mended.place(position, Value::from(stand_in));
            T::from_row_opt(mended).is_ok()
        })
    };
    let columns = row.columns_ref();
    match (0..row.len()).find(is_at_fault) {
        Some(position) => RowError::mismatch::<T>(&columns[position], row.as_ref(position).unwrap_or(&Value::NULL)),
        None => RowError::new(format_args!(
            "a row of {} does not fit `{}`; check the number and types of its columns",
            list_names(columns),
            short_type_name::<T>()
        )),
    }
}
