//! Keeps a borrower from seeing what earlier ones left on its connection.
//!
//! A reset after every borrower would be far too dear. The insert id, warnings, `FOUND_ROWS()` and named locks are
//! overwritten instead, in the same write as the borrower's first statement. User variables cannot be listed, so the
//! connection is reset, but only for a borrower that could read them.

use std::fmt::Write;

use crate::{
    Result,
    session::Session,
    sql::{Traits, Verb},
    wire::{Status, Traces},
};

/// What the borrower has done on its connection.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Nothing,
    /// Plain reads, so a reset would take nothing from it.
    Reads,
    /// More than that, while variables of earlier borrowers may still be there.
    Work,
    /// Anything, on a connection that was cleared of earlier borrowers' variables.
    Cleared,
}

/// What a statement needs so that it sees no variables of earlier borrowers.
pub(super) enum Clearing {
    None,
    Reset,
    /// A reset would undo the borrower's own work.
    TooLate,
}

pub(super) struct Leftovers {
    progress: Progress,
    /// What `FOUND_ROWS()` must give, until the connection gives it.
    found_rows: Option<u64>,
}

impl Leftovers {
    pub fn new() -> Self {
        Self { progress: Progress::Nothing, found_rows: Some(0) }
    }

    pub fn is_untouched(&self) -> bool {
        self.progress == Progress::Nothing
    }

    pub fn note_new_connection(&mut self) {
        *self = Self { progress: Progress::Nothing, found_rows: self.found_rows.or(Some(0)) };
    }

    pub fn note_shared_read(&mut self, rows: u64) {
        self.found_rows = Some(rows);
    }

    /// The servers leave `FOUND_ROWS()` undefined after an error, and undefined must not mean someone else's.
    pub fn note_failure(&mut self, traits: Traits) {
        if traits.verb == Verb::Select {
            self.found_rows = Some(0);
        }
    }

    pub fn note_success(&mut self, status: &mut Status, traits: Traits, has_rows: bool) {
        if traits.sets_found_rows {
            self.found_rows = None;
        }
        // `INSERT ... RETURNING` does not report its id.
        if has_rows && traits.verb == Verb::Write {
            status.traces |= Traces::INSERT_ID;
        }
    }

    /// `reads_later` says whether this borrower is known to read variables after its first statement.
    pub fn clearing(&self, next: Traits, reads_later: impl FnOnce() -> bool) -> Clearing {
        match self.progress {
            Progress::Nothing if next.reads_variables || reads_later() => Clearing::Reset,
            _ if !next.reads_variables => Clearing::None,
            // Any other statement could read what the borrower's own reads left, or keep it for the next.
            Progress::Reads if next.verb == Verb::Select && !next.reads_diagnostics => Clearing::Reset,
            Progress::Reads | Progress::Work => Clearing::TooLate,
            Progress::Nothing | Progress::Cleared => Clearing::None,
        }
    }

    /// Queues what must go ahead of the borrower's next statement.
    pub async fn hide(&mut self, session: &mut Session, next: Traits, is_cleared: bool, in_scope: bool) -> Result<()> {
        let is_first = self.is_untouched();
        self.progress = match self.progress {
            _ if is_cleared => Progress::Cleared,
            Progress::Nothing | Progress::Reads if next.repeatable && !in_scope => Progress::Reads,
            Progress::Cleared => Progress::Cleared,
            _ => Progress::Work,
        };
        if is_first {
            session.erase(Traces::INSERT_ID | Traces::STORED_CODE).await?;
        }
        let (Some(rows), traces) = (self.found_rows, &mut session.wire.status_mut().traces) else { return Ok(()) };
        let hides_diagnostics = is_first && (traces.contains(Traces::WARNINGS) || next.reads_diagnostics);
        // Ahead of the first statement, ours cannot show in `ROW_COUNT()`. Only a costly one waits until it is needed.
        let is_due = next.reads_found_rows
            || (is_first && next.verb != Verb::Select && rows <= 1)
            || (next.verb == Verb::Other && next.repeatable);
        if hides_diagnostics || (is_due && (rows > 0 || traces.contains(Traces::FOUND_ROWS))) {
            if hides_diagnostics {
                traces.remove(Traces::WARNINGS);
            }
            traces.set(Traces::FOUND_ROWS, rows > 0);
            session.wire.send_ahead(&select_rows(rows, hides_diagnostics)).await?;
        } else if !is_due {
            return Ok(());
        }
        self.found_rows = None;
        Ok(())
    }
}

/// A `SELECT` of exactly `count` rows. MariaDB keeps the old warnings unless it reads a table.
fn select_rows(count: u64, clears_warnings: bool) -> String {
    const TWO_ROWS: &str = "(SELECT 1 UNION ALL SELECT 1)";
    let mut sql =
        if count > 1 || clears_warnings { format!("SELECT 1 FROM {TWO_ROWS} AS t") } else { "SELECT 1".into() };
    for table in 0..count.max(1).ilog2() {
        let _ = write!(sql, ", {TWO_ROWS} AS t{table}");
    }
    sql + &format!(" LIMIT {count}")
}
