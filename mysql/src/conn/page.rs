//! One page of a statement's rows, with their total number.

use std::collections::HashSet;

use serde::Serialize;

use super::Conn;
use crate::{
    Error, ErrorKind, FromRow, Params, Result, Row,
    params::Argument,
    sql::{Paging, Placeholders},
};

/// A page of rows, from [`Conn::exec_page`]. Its fields have the names that Hyperf's paginator gives them in JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Page<T> {
    /// The number of this page, from 1.
    pub current_page: u64,
    /// Its rows. A page past the last has none.
    pub data: Vec<T>,
    /// The number of the last page, which is 1 if there are no rows.
    pub last_page: u64,
    /// The most rows on a page.
    pub per_page: u64,
    /// The number of rows on all pages.
    pub total: u64,
}

impl Conn {
    /// One page of a `SELECT` that has no `LIMIT`, and the total. Pages count from 1, and page 0 is page 1.
    ///
    /// It runs the statement for the page, and unless that shows the total, once more to count.
    pub fn exec_page<T: FromRow>(
        &self,
        sql: impl AsRef<str>,
        params: impl Into<Params>,
        page: u64,
        per_page: u64,
    ) -> Result<Page<T>> {
        let usage = |problem: String| Error::new(ErrorKind::Usage, problem);
        if per_page == 0 {
            return Err(usage("per_page must be at least 1".into()));
        }
        let (sql, placeholders) = Placeholders::find(sql.as_ref()).map_err(usage)?;
        let paging = Paging::of(&sql).map_err(|problem| usage(problem.into()))?;
        let values = params.into().bind(&placeholders).map_err(usage)?;
        Argument::check_count(&values, placeholders.len()).map_err(usage)?;

        let current_page = page.max(1);
        let offset = (current_page - 1).saturating_mul(per_page);
        // The servers add the two.
        let bounds = [per_page, offset].map(|bound| Argument::Int(bound.min(1 << 62) as i64));
        let rows: Vec<Row> = self.exec(&paging.page, Params::bound([&values[..], &bounds].concat()))?;
        let total = match rows.first() {
            None if offset == 0 => Some(0),
            Some(_) if (rows.len() as u64) < per_page => Some(offset + rows.len() as u64),
            Some(row) if has_distinct_names(row) => self.exec_first(&paging.count, Params::bound(values))?,
            _ => {
                self.exec_drop(&paging.calculate, Params::bound(values))?;
                self.query_first("SELECT FOUND_ROWS()")?
            }
        };
        let total: u64 = total.unwrap_or(0);
        let data = rows.into_iter().map(T::from_row).collect::<Result<_, _>>()?;
        Ok(Page { current_page, data, last_page: total.div_ceil(per_page).max(1), per_page, total })
    }
}

fn has_distinct_names(row: &Row) -> bool {
    let mut seen = HashSet::from([String::new()]);
    row.names().all(|name| seen.insert(name.trim().to_lowercase()))
}
