//! Turns a whole row into a Rust type.

use super::{
    cell::FromValue,
    error::{RowError, list_names, short_type_name},
    record::Row,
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
impl<T: FromValue> FromRow for T {
    fn from_row(mut row: Row) -> Result<T, RowError> {
        check_width::<T>(&row, 1)?;
        row.take(0)
    }
}

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($type:ident $position:literal)*] $next:ident $last:literal $($rest:tt)*) => {
        #[diagnostic::do_not_recommend]
        impl<$($type: FromValue,)* $next: FromValue> FromRow for ($($type,)* $next,) {
            fn from_row(mut row: Row) -> Result<Self, RowError> {
                check_width::<Self>(&row, $last + 1)?;
                Ok(($(row.take($position)?,)* row.take($last)?,))
            }
        }
        tuples!([$($type $position)* $next $last] $($rest)*);
    };
}
tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);

fn check_width<T>(row: &Row, width: usize) -> Result<(), RowError> {
    if row.len() == width {
        return Ok(());
    }
    let (names, wanted) = (list_names(row.0.columns_ref()), short_type_name::<T>());
    Err(RowError::new(format_args!("a row of {names} does not fit `{wanted}`; check the number of its columns")))
}
