//! The peers' rows as JSON objects. Like ours and PDO's, they are named and typed by what the server sent.

use anyhow::Result;
use mysql::{Row, Value};
use serde::ser::{Error, Serialize, Serializer};

pub fn encode(rows: &[Row]) -> Result<Vec<u8>> {
    let mut json = Vec::new();
    serde_json::Serializer::new(&mut json).collect_seq(rows.iter().map(Object))?;
    Ok(json)
}

struct Object<'a>(&'a Row);

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let columns = self.0.columns_ref().iter().enumerate();
        serializer.collect_map(columns.map(|(index, column)| (column.name_str(), Cell(&self.0[index]))))
    }
}

struct Cell<'a>(&'a Value);

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Int(number) => number.serialize(serializer),
            Value::Bytes(bytes) => str::from_utf8(bytes).map_err(Error::custom)?.serialize(serializer),
            other => Err(Error::custom(format!("no workload reads {other:?}"))),
        }
    }
}
