//! Rows as JSON objects, named and typed by the reply's column metadata, with no map or string built on the way.

use mysql::Value;
use serde::ser::{Error, Serialize, SerializeMap, Serializer};
use sqlx::{Column, Row, TypeInfo, ValueRef};

/// A row of `mysql` or of `mysql_async`, which share the type.
pub struct MysqlRow(pub mysql::Row);

impl Serialize for MysqlRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(Some(self.0.len()))?;
        for (index, column) in self.0.columns_ref().iter().enumerate() {
            object.serialize_key(&column.name_str())?;
            match &self.0[index] {
                Value::NULL => object.serialize_value(&()),
                Value::Int(number) => object.serialize_value(number),
                Value::Bytes(bytes) => object.serialize_value(str::from_utf8(bytes).map_err(Error::custom)?),
                other => Err(Error::custom(format!("no benchmark reads {other:?}"))),
            }?;
        }
        object.end()
    }
}

pub struct SqlxRow(pub sqlx::mysql::MySqlRow);

impl Serialize for SqlxRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let row = &self.0;
        let mut object = serializer.serialize_map(Some(row.len()))?;
        for (index, column) in row.columns().iter().enumerate() {
            object.serialize_key(column.name())?;
            if row.try_get_raw(index).map_err(Error::custom)?.is_null() {
                object.serialize_value(&())?;
            } else if column.type_info().name().ends_with("INT") {
                object.serialize_value(&row.try_get_unchecked::<i64, _>(index).map_err(Error::custom)?)?;
            } else {
                object.serialize_value(row.try_get_unchecked::<&str, _>(index).map_err(Error::custom)?)?;
            }
        }
        object.end()
    }
}
