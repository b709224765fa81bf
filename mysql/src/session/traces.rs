//! Notes what a statement may leave on its connection, and erases what needs no reset.

use super::{Abilities, Session};
use crate::{
    Result,
    sql::{Traits, Verb},
    wire::{Traces, Wear},
};

pub(crate) const ERASE_LOCKS: &str = "DO LAST_INSERT_ID(0), RELEASE_ALL_LOCKS()";

impl Session {
    pub(super) fn note_sent(&mut self, traits: Traits) {
        self.has_outdated_prepared |= traits.outdates_prepared;
        let status = self.wire.status_mut();
        status.crossed_transaction = false;
        status.raise(match traits {
            Traits { spoils_connection: true, .. } => Wear::Spent,
            Traits { leaves_state: true, .. } => Wear::Changed,
            _ => Wear::Used,
        });
        for (applies, trace) in [
            (traits.sets_found_rows, Traces::FOUND_ROWS),
            (traits.runs_stored_code, Traces::STORED_CODE),
            (traits.verb == Verb::Write, Traces::WRITE),
        ] {
            if applies {
                status.traces |= trace;
            }
        }
    }

    /// If any of `traces` is there, clears the insert id and the named locks ahead of the next command.
    pub async fn erase(&mut self, traces: Traces) -> Result<()> {
        let found = &mut self.wire.status_mut().traces;
        if !found.intersects(traces) {
            return Ok(());
        }
        found.remove(Traces::INSERT_ID | Traces::STORED_CODE | Traces::WRITE);
        let releases_locks = self.abilities.contains(Abilities::RELEASES_LOCKS);
        self.wire.send_ahead(if releases_locks { ERASE_LOCKS } else { "DO LAST_INSERT_ID(0)" }).await
    }
}
