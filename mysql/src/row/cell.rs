//! Turns one value into a Rust type, with the same result for both protocols.

use std::{borrow::Cow, rc::Rc, str::FromStr, sync::Arc};

use mysql_common::{Value, constants::ColumnType::MYSQL_TYPE_BIT, packets::Column};

use super::{pdo::bits, text};

/// A type that a column's value can be read as. Your own type reads one that already can be:
///
/// ```
/// use may_swoole_mysql::{Cell, FromValue};
///
/// struct UserId(u64);
///
/// impl FromValue for UserId {
///     fn from_value(cell: Cell<'_>) -> Option<Self> {
///         cell.read().map(UserId)
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "a column cannot be read as `{Self}`",
    note = "use a number, text, bytes, a date, JSON, or an `Option` of these; or implement `FromValue`"
)]
pub trait FromValue: Sized {
    /// Converts the value, or gives `None` if it does not fit.
    fn from_value(cell: Cell<'_>) -> Option<Self>;

    /// Lets text move out of a row. A value that does not fit is left as it was.
    #[doc(hidden)]
    fn take_value(column: &Column, value: &mut Value) -> Option<Self> {
        Self::from_value(Cell { column, value })
    }
}

/// The value of one column in one row, for [`FromValue`].
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub(super) column: &'a Column,
    pub(super) value: &'a Value,
}

impl<'a> Cell<'a> {
    /// The value as a `T`, if it fits.
    pub fn read<T: FromValue>(self) -> Option<T> {
        T::from_value(self)
    }

    /// What the text protocol gives, with a `BIT` as its number. `None` for `NULL`.
    pub(super) fn text(self) -> Option<Cow<'a, str>> {
        match self.value {
            Value::NULL => None,
            Value::Bytes(bytes) if self.column.column_type() == MYSQL_TYPE_BIT => Some(bits(bytes).to_string().into()),
            Value::Bytes(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
            value => {
                let mut text = Vec::new();
                text::write(self.column, value, &mut text);
                String::from_utf8(text).ok().map(Cow::Owned)
            }
        }
    }

    fn parse<T: FromStr>(self) -> Option<T> {
        self.text()?.parse().ok()
    }

    fn is_number(self) -> bool {
        let kind = self.column.column_type();
        kind.is_numeric_type() || kind == MYSQL_TYPE_BIT
    }

    fn integer<T: FromStr + TryFrom<i64>>(self) -> Option<T> {
        match *self.value {
            Value::Int(number) => number.try_into().ok(),
            // MySQL gives a prepared `n - ?` decimals that the same text does not get.
            _ if self.is_number() => without_zero_fraction(&self.text()?).parse().ok(),
            _ => self.parse(),
        }
    }
}

fn without_zero_fraction(number: &str) -> &str {
    number.trim_end_matches('0').strip_suffix('.').unwrap_or(number)
}

macro_rules! from_value {
    ($($($type:ty),+ => |$cell:ident| $value:expr;)*) => {$($(
        impl FromValue for $type {
            fn from_value($cell: Cell<'_>) -> Option<Self> {
                $value
            }
        }
    )+)*};
}
pub(super) use from_value;

from_value! {
    Value => |cell| Some(cell.value.clone());
    i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize => |cell| cell.integer();
    bool => |cell| match *cell.value {
        Value::Int(number) => Some(number != 0),
        _ if cell.is_number() => cell.parse().map(|number: f64| number != 0.0),
        _ => cell.parse().filter(|number: &u8| *number < 2).map(|number| number == 1),
    };
    f64 => |cell| match *cell.value {
        Value::Double(number) => Some(text::shown_double(cell.column, number)),
        _ => cell.parse(),
    };
    f32 => |cell| match *cell.value {
        // The server's text has six digits only, and the stored value must survive being written back.
        Value::Float(number) => Some(number),
        _ => cell.parse().filter(|number: &f32| number.is_finite()),
    };
    char => |cell| cell.parse();
    Box<str>, Arc<str>, Rc<str>, Cow<'static, str> => |cell| cell.read::<String>().map(Self::from);
    Box<[u8]>, Arc<[u8]>, Rc<[u8]>, Cow<'static, [u8]> => |cell| cell.read::<Vec<u8>>().map(Self::from);
    serde_json::Value => |cell| cell.parse();
    uuid::Uuid => |cell| cell.read().map(Self::from_bytes).or_else(|| cell.parse());
}

#[cfg(feature = "rust_decimal")]
from_value! {
    // Zeros at the end may go to make it fit. Other digits may not.
    rust_decimal::Decimal => |cell| match &*cell.text()? {
        text if text.contains(['e', 'E']) => Self::from_scientific(text).ok(),
        text if text.contains('.') => Self::from_str_exact(text)
            .or_else(|_| Self::from_str_exact(text.trim_end_matches('0').trim_end_matches('.')))
            .ok(),
        text => Self::from_str_exact(text).ok(),
    };
}

impl FromValue for String {
    fn from_value(cell: Cell<'_>) -> Option<Self> {
        cell.text().map(Cow::into_owned)
    }

    fn take_value(column: &Column, value: &mut Value) -> Option<Self> {
        match value {
            Value::Bytes(bytes) if column.column_type() != MYSQL_TYPE_BIT => {
                Self::from_utf8(std::mem::take(bytes)).map_err(|error| *bytes = error.into_bytes()).ok()
            }
            _ => Self::from_value(Cell { column, value }),
        }
    }
}

impl FromValue for Vec<u8> {
    fn from_value(cell: Cell<'_>) -> Option<Self> {
        match cell.value {
            Value::Bytes(bytes) => Some(bytes.clone()),
            _ => cell.read().map(String::into_bytes),
        }
    }

    fn take_value(column: &Column, value: &mut Value) -> Option<Self> {
        match value {
            Value::Bytes(bytes) => Some(std::mem::take(bytes)),
            _ => Self::from_value(Cell { column, value }),
        }
    }
}

impl<const N: usize> FromValue for [u8; N] {
    fn from_value(cell: Cell<'_>) -> Option<Self> {
        cell.read::<Vec<u8>>()?.try_into().ok()
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(cell: Cell<'_>) -> Option<Self> {
        if matches!(cell.value, Value::NULL) { Some(None) } else { cell.read().map(Some) }
    }

    fn take_value(column: &Column, value: &mut Value) -> Option<Self> {
        if matches!(value, Value::NULL) { Some(None) } else { T::take_value(column, value).map(Some) }
    }
}
