//! Runs the statements that `sea-query` builds.

use sea_query::{QueryStatementWriter, SelectStatement};

use super::{Conn, Page, Rows};
use crate::{FromRow, Result, params::from_built};

/// With the feature `sea-query`. Each of these is its `exec` method, with the statement's own text and values.
impl Conn {
    /// The rows of a built statement.
    pub fn fetch<T: FromRow>(&self, statement: &impl QueryStatementWriter) -> Result<Vec<T>> {
        let (sql, params) = from_built(statement);
        self.exec(sql, params)
    }

    /// The first row of a built statement.
    pub fn fetch_first<T: FromRow>(&self, statement: &impl QueryStatementWriter) -> Result<Option<T>> {
        let (sql, params) = from_built(statement);
        self.exec_first(sql, params)
    }

    /// The rows of a built statement one by one, in constant memory.
    pub fn fetch_iter<T: FromRow>(&self, statement: &impl QueryStatementWriter) -> Result<Rows<'_, T>> {
        let (sql, params) = from_built(statement);
        self.exec_iter(sql, params)
    }

    /// Runs a built statement, and gives its [`affected_rows`](Self::affected_rows).
    pub fn execute(&self, statement: &impl QueryStatementWriter) -> Result<u64> {
        let (sql, params) = from_built(statement);
        self.exec_drop(sql, params).map(|()| self.affected_rows())
    }

    /// As [`Self::exec_page`]. The page replaces the statement's own limit and offset.
    pub fn paginate<T: FromRow>(&self, select: &SelectStatement, page: u64, per_page: u64) -> Result<Page<T>> {
        let (sql, params) = from_built(select.clone().reset_limit().reset_offset());
        self.exec_page(sql, params, page, per_page)
    }
}
