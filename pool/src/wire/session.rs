//! What is known about the server's side of a connection, from its flags and trackers.

use mysql_common::{
    constants::{SessionStateType, StatusFlags},
    packets::OkPacket,
};

#[derive(Default)]
pub(crate) struct Session {
    /// A statement changed something that outlives it, or may have.
    pub changed: bool,
    /// A statement failed, and an error carries no flags to say what it left behind.
    pub doubtful: bool,
    pub may_have_changed_database: bool,
    /// A borrower has sent something since the last reset.
    pub used: bool,
    /// The connection must not serve another borrower, whatever is done to it.
    pub spent: bool,
    /// `LAST_INSERT_ID()` is not zero.
    pub has_insert_id: bool,
    pub has_warnings: bool,
    /// The pool, and not a borrower, turned autocommit off. With it off, a write may be sent behind an unconfirmed
    /// `BEGIN`: should that fail, the write is still not committed.
    pub is_guarded: bool,
    autocommit_off: bool,
    in_transaction: bool,
    has_characteristics: bool,
    has_locked_tables: bool,
}

impl Session {
    /// Takes note of the end of a result. The pool's own statements change nothing that it does not know of.
    pub(super) fn observe(&mut self, ok: &OkPacket<'_>, is_own: bool) {
        let status = ok.status_flags();
        self.autocommit_off = !status.contains(StatusFlags::SERVER_STATUS_AUTOCOMMIT);
        self.in_transaction = status.contains(StatusFlags::SERVER_STATUS_IN_TRANS);
        self.has_insert_id |= ok.last_insert_id().is_some();
        self.has_warnings |= ok.warnings() > 0;
        if !status.contains(StatusFlags::SERVER_SESSION_STATE_CHANGED) {
            return;
        }
        let entries = ok.session_state_info().unwrap_or_default();
        // The bit alone means that the trackers were turned off.
        let mut changed = entries.is_empty();
        for entry in entries {
            let text = entry.data_ref().get(1..).unwrap_or_default();
            match entry.data_type() {
                SessionStateType::SESSION_TRACK_TRANSACTION_STATE => {
                    self.has_locked_tables = text.contains(&b'L');
                }
                SessionStateType::SESSION_TRACK_TRANSACTION_CHARACTERISTICS => {
                    self.has_characteristics = !text.is_empty();
                }
                SessionStateType::SESSION_TRACK_GTIDS => {}
                _ => changed = true,
            }
        }
        self.changed |= changed && !is_own;
    }

    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    /// Whether the borrower has asked that its statements wait for its own `COMMIT`.
    pub fn borrower_defers_commit(&self) -> bool {
        self.autocommit_off && !self.is_guarded
    }

    pub fn has_locked_tables(&self) -> bool {
        self.has_locked_tables
    }

    pub fn autocommits(&self) -> bool {
        !self.autocommit_off
    }

    /// Whether the borrower has set something up that a new connection would lack, a transaction apart.
    pub fn has_state(&self) -> bool {
        self.changed
            || self.has_locked_tables
            || self.autocommit_off != self.is_guarded
            || (self.has_characteristics && !self.in_transaction)
    }

    /// Declares the present state to be the clean one.
    pub fn mark_clean(&mut self) {
        let Self { has_insert_id, has_warnings, autocommit_off, in_transaction, .. } = *self;
        *self = Self { has_insert_id, has_warnings, autocommit_off, in_transaction, ..Self::default() };
    }
}
