//! Serializes rows with the types that PHP's PDO gives, the same for both protocols.

use std::ops::Deref;

use mysql_common::{
    Value,
    constants::{ColumnFlags, ColumnType},
    packets::Column,
};
use serde::{
    Serialize, Serializer,
    ser::{Error as _, SerializeMap},
};

use super::{convert::FromRow, error::RowError, record::Row, text};

/// A [`Row`] that serializes every value but `NULL` as a string, as PDO did before PHP 8.1 and does under
/// `PDO::ATTR_STRINGIFY_FETCHES`.
///
/// Query for it in place of `Row`, or call [`Row::stringified`].
#[derive(Clone, Debug, PartialEq)]
pub struct Stringified(pub(super) Row);

impl Deref for Stringified {
    type Target = Row;

    fn deref(&self) -> &Row {
        &self.0
    }
}

impl FromRow for Stringified {
    fn from_row(row: Row) -> Result<Stringified, RowError> {
        Ok(Stringified(row))
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_row(self, serializer, typed)
    }
}

impl Serialize for Stringified {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_row(&self.0, serializer, stringified)
    }
}

/// A value as PHP holds it.
enum Php<'a> {
    Null,
    Int(i64),
    Float(f64),
    String(&'a [u8]),
}

fn serialize_row<S: Serializer>(
    row: &Row,
    serializer: S,
    to_php: impl for<'a> Fn(&Column, &'a Value, &'a mut Vec<u8>) -> Php<'a>,
) -> Result<S::Ok, S::Error> {
    let columns = row.0.columns_ref();
    let deduplicated = positions_without_repeats(columns);
    let length = deduplicated.as_ref().map_or(columns.len(), Vec::len);
    let mut map = serializer.serialize_map(Some(length))?;
    let mut scratch = Vec::new();
    for index in 0..length {
        let position = deduplicated.as_ref().map_or(index, |positions| positions[index]);
        let column = &columns[position];
        let not_utf8 = |_| {
            S::Error::custom(format_args!(
                "column `{}` holds bytes that are not UTF-8; select it with HEX() or TO_BASE64()",
                column.name_str()
            ))
        };
        map.serialize_key(str::from_utf8(column.name_ref()).map_err(not_utf8)?)?;
        match to_php(column, row.0.as_ref(position).unwrap_or(&Value::NULL), &mut scratch) {
            Php::Null => map.serialize_value(&None::<()>),
            Php::Int(number) => map.serialize_value(&number),
            Php::Float(number) => map.serialize_value(&number),
            Php::String(bytes) => map.serialize_value(str::from_utf8(bytes).map_err(not_utf8)?),
        }?;
    }
    map.end()
}

/// Where names repeat, PHP keeps the place of the first and the value of the last. `None` if none repeats.
fn positions_without_repeats(columns: &[Column]) -> Option<Vec<usize>> {
    // One bit for each rough kind of name spares nearly all comparisons.
    let mut seen = 0_u128;
    let is_repeat = |(position, column): (usize, &Column)| {
        let name = column.name_ref();
        let ends =
            name.first().zip(name.last()).map_or(0, |(&first, &last)| usize::from(first) * 7 + usize::from(last));
        let bit = 1 << ((name.len() * 29 + ends) % 128);
        let may_repeat = seen & bit != 0;
        seen |= bit;
        may_repeat && columns[..position].iter().any(|earlier| earlier.name_ref() == name)
    };
    if !columns.iter().enumerate().any(is_repeat) {
        return None;
    }
    let mut positions: Vec<usize> = Vec::with_capacity(columns.len());
    for (position, column) in columns.iter().enumerate() {
        match positions.iter_mut().find(|kept| columns[**kept].name_ref() == column.name_ref()) {
            Some(kept) => *kept = position,
            None => positions.push(position),
        }
    }
    Some(positions)
}

fn typed<'a>(column: &Column, value: &'a Value, scratch: &'a mut Vec<u8>) -> Php<'a> {
    use ColumnType::*;
    let is_padded = column.flags().contains(ColumnFlags::ZEROFILL_FLAG);
    let number = match (value, column.column_type()) {
        (&Value::Int(number), _) if !is_padded => Some(Php::Int(number)),
        // What does not fit PHP's signed integer stays a string.
        (&Value::UInt(number), _) if !is_padded => number.try_into().ok().map(Php::Int),
        (&Value::Float(number), _) => Some(Php::Float(text::shown_float(column, number))),
        (&Value::Double(number), _) => Some(Php::Float(text::shown_double(column, number))),
        (
            Value::Bytes(bytes),
            MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG
            | MYSQL_TYPE_YEAR,
        ) if !is_padded => parse(bytes).map(Php::Int),
        (Value::Bytes(bytes), MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE) => parse(bytes).map(Php::Float),
        (Value::Bytes(bytes), MYSQL_TYPE_BIT) => bits(bytes).try_into().ok().map(Php::Int),
        _ => None,
    };
    number.unwrap_or_else(|| stringified(column, value, scratch))
}

fn stringified<'a>(column: &Column, value: &'a Value, scratch: &'a mut Vec<u8>) -> Php<'a> {
    match value {
        Value::NULL => return Php::Null,
        Value::Bytes(bytes) if column.column_type() == ColumnType::MYSQL_TYPE_BIT => {
            text::write(column, &Value::UInt(bits(bytes)), scratch);
        }
        Value::Bytes(bytes) => return Php::String(bytes),
        _ => text::write(column, value, scratch),
    }
    Php::String(scratch)
}

fn parse<T: std::str::FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.parse().ok()
}

pub(super) fn bits(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
