//! What ordinary statements leave for the next one to read: the last insert id, warnings and `FOUND_ROWS()`.
//!
//! A reset would be far too dear for these. They are overwritten instead, by a statement that rides in the same write
//! as the borrower's, and only when the borrower could otherwise see something that is not its own.

use std::fmt::Write;

use crate::{
    Result,
    sql::{Traits, Verb},
    wire::{Connection, Status},
};

pub(super) struct Leftovers {
    /// The borrower has sent nothing on its connection yet.
    is_untouched: bool,
    /// What `FOUND_ROWS()` must give, until the borrower has run a `SELECT` on its own connection.
    found_rows: Option<u64>,
}

impl Leftovers {
    pub fn new() -> Self {
        Self { is_untouched: true, found_rows: Some(0) }
    }

    pub fn is_untouched(&self) -> bool {
        self.is_untouched
    }

    pub fn note_new_connection(&mut self) {
        *self = Self { is_untouched: true, found_rows: self.found_rows.or(Some(0)) };
    }

    pub fn note_shared_read(&mut self, rows: u64) {
        self.found_rows = Some(rows);
    }

    /// The servers leave `FOUND_ROWS()` undefined after an error, and undefined must not mean someone else's.
    pub fn note_failure(&mut self, traits: Traits) {
        if traits.sets_found_rows {
            self.found_rows = Some(0);
        }
    }

    pub fn note_own_statement(&mut self, status: &mut Status, traits: Traits, has_rows: bool) {
        if traits.sets_found_rows {
            self.found_rows = None;
        }
        // `INSERT ... RETURNING` does not report its id.
        status.has_insert_id |= has_rows && matches!(traits.verb, Verb::Write);
    }

    pub async fn hide(&mut self, wire: &mut Connection, next: Traits) -> Result<()> {
        let is_first = std::mem::take(&mut self.is_untouched);
        if is_first && std::mem::take(&mut wire.status_mut().has_insert_id) {
            wire.send_ahead("DO LAST_INSERT_ID(0)").await?;
        }
        let hides_diagnostics =
            is_first && (std::mem::take(&mut wire.status_mut().has_warnings) || next.reads_diagnostics);
        if (hides_diagnostics || next.reads_found_rows)
            && let Some(rows) = self.found_rows.take()
        {
            wire.send_ahead(&select_rows(rows)).await?;
        }
        Ok(())
    }
}

/// A `SELECT` of exactly `count` rows. It reads a table, without which MariaDB keeps the old warnings.
fn select_rows(count: u64) -> String {
    const TWO_ROWS: &str = "(SELECT 1 UNION ALL SELECT 1)";
    let mut sql = format!("SELECT 1 FROM {TWO_ROWS} AS t");
    for table in 0..count.max(1).ilog2() {
        let _ = write!(sql, ", {TWO_ROWS} AS t{table}");
    }
    sql + &format!(" LIMIT {count}")
}
