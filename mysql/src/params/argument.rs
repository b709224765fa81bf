//! A parameter that has found its placeholder.

use mysql_common::{
    Value,
    constants::ColumnType::{self, *},
};

/// A value with its SQL type. `mysql_common`'s `Value` has no decimal, which MariaDB would then compute as a double.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Argument {
    Null,
    /// Any integer that fits, since an unsigned one would make `n - ?` fail below zero, as no literal does.
    Int(i64),
    UInt(u64),
    Float(f32),
    Double(f64),
    /// Digits, with an optional sign and point.
    Decimal(String),
    Bytes(Vec<u8>),
    /// A `Value::Date` as `DATE` or `DATETIME`, or a `Value::Time` as `TIME`.
    Temporal(ColumnType, Value),
    /// For `IN (?)`. It holds no list, and is always written into the statement's text.
    List(Vec<Argument>),
}

impl Argument {
    pub fn check_count(given: &[Self], wanted: usize) -> Result<(), String> {
        match given.len() {
            given if given == wanted => Ok(()),
            given => Err(format!("the statement takes {wanted} parameters, but {given} were given")),
        }
    }

    pub fn column_type(&self) -> ColumnType {
        match self {
            Self::Null | Self::List(_) => MYSQL_TYPE_NULL,
            Self::Int(_) | Self::UInt(_) => MYSQL_TYPE_LONGLONG,
            Self::Float(_) => MYSQL_TYPE_FLOAT,
            Self::Double(_) => MYSQL_TYPE_DOUBLE,
            Self::Decimal(_) => MYSQL_TYPE_NEWDECIMAL,
            Self::Bytes(_) => MYSQL_TYPE_VAR_STRING,
            Self::Temporal(kind, _) => *kind,
        }
    }

    /// Whether it is text that a server could take for a number, a date or a time.
    pub fn is_numeric_text(&self) -> bool {
        matches!(self, Self::Bytes(text) if matches!(text.trim_ascii_start(), [b'0'..=b'9' | b'+' | b'-' | b'.', ..]))
    }

    /// Whether its literal depends on the session's [`Quoting`](super::Quoting).
    pub fn has_backslash(&self) -> bool {
        match self {
            Self::Bytes(bytes) => bytes.contains(&b'\\'),
            Self::List(items) => items.iter().any(Self::has_backslash),
            _ => false,
        }
    }
}

impl From<Value> for Argument {
    fn from(value: Value) -> Self {
        match value {
            Value::NULL => Self::Null,
            Value::Bytes(bytes) => Self::Bytes(bytes),
            Value::Int(number) => Self::Int(number),
            Value::UInt(number) => number.try_into().map_or(Self::UInt(number), Self::Int),
            Value::Float(number) => Self::Float(number),
            Value::Double(number) => Self::Double(number),
            Value::Date(..) => Self::Temporal(MYSQL_TYPE_DATETIME, value),
            Value::Time(..) => Self::Temporal(MYSQL_TYPE_TIME, value),
        }
    }
}
