//! Column definitions, parsed again only when their bytes change.

use std::sync::Arc;

use mysql_common::{
    constants::ColumnType::*,
    io::{BufMutExt, ParseBuf},
    packets::Column,
};

use super::malformed;
use crate::Result;

/// The definitions of one result as they came, each behind its length.
#[derive(Default, PartialEq)]
pub(super) struct RawColumns(Vec<u8>);

impl RawColumns {
    pub fn push(&mut self, definition: &[u8]) {
        self.0.put_lenenc_str(definition);
    }
}

#[derive(Default)]
pub(super) struct Columns {
    raw: RawColumns,
    pub parsed: Arc<[Column]>,
}

impl Columns {
    /// Takes on the definitions in `incoming`, which is left empty.
    pub fn update(&mut self, incoming: &mut RawColumns) -> Result<()> {
        if self.raw != *incoming {
            let mut definitions = ParseBuf(&incoming.0);
            self.parsed =
                std::iter::from_fn(|| definitions.checked_eat_lenenc_str()).map(parse).collect::<Result<_>>()?;
            std::mem::swap(&mut self.raw, incoming);
        }
        incoming.0.clear();
        Ok(())
    }
}

fn parse(definition: &[u8]) -> Result<Column> {
    let column: Column = ParseBuf(definition).parse(()).map_err(malformed)?;
    match column.column_type() {
        // These exist only inside the server, and mysql_common panics on a value of one.
        MYSQL_TYPE_TIMESTAMP2
        | MYSQL_TYPE_DATETIME2
        | MYSQL_TYPE_TIME2
        | MYSQL_TYPE_TYPED_ARRAY
        | MYSQL_TYPE_UNKNOWN => Err(malformed("a column of an unknown type")),
        _ => Ok(column),
    }
}
