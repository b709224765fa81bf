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
        let rows: Vec<Row> = self.exec(&paging.page, with_bounds(&values, per_page, offset))?;
        let total = match rows.first() {
            None if offset == 0 => 0,
            Some(_) if (rows.len() as u64) < per_page => offset + rows.len() as u64,
            Some(row) => self.count_rows(&paging, values, row)?,
            None => match self.exec_first::<Row>(&paging.page, with_bounds(&values, 1, 0))? {
                Some(row) => self.count_rows(&paging, values, &row)?,
                None => 0,
            },
        };
        let data = rows.into_iter().map(T::from_row).collect::<Result<_, _>>()?;
        Ok(Page { current_page, data, last_page: total.div_ceil(per_page).max(1), per_page, total })
    }

    /// Counts in the cheapest way that suits the statement, of whose rows `sample` is one.
    fn count_rows(&self, paging: &Paging, values: Vec<Argument>, sample: &Row) -> Result<u64> {
        let total = match (&paging.count, &paging.calculate) {
            (Some(count), _) if has_distinct_names(sample) => self.exec_first(count, Params::bound(values))?,
            (_, Some(calculate)) => {
                self.exec_drop(calculate, Params::bound(values))?;
                self.query_first("SELECT FOUND_ROWS()")?
            }
            _ => {
                let mut rows = self.exec_iter::<Row>(&paging.page, with_bounds(&values, u64::MAX, 0))?;
                return rows.try_fold(0, |total, row| row.map(|_| total + 1));
            }
        };
        Ok(total.unwrap_or(0))
    }
}

fn with_bounds(values: &[Argument], limit: u64, offset: u64) -> Params {
    // The servers add the two.
    let bounds = [limit, offset].map(|bound| Argument::Int(bound.min(1 << 62) as i64));
    Params::bound([values, &bounds].concat())
}

fn has_distinct_names(row: &Row) -> bool {
    let mut seen = HashSet::from([String::new()]);
    row.names().all(|name| seen.insert(name.trim().to_lowercase()))
}
