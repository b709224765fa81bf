//! What is known about the server's side of a connection, from its flags and trackers.

use mysql_common::{
    constants::{SessionStateType, StatusFlags},
    packets::OkPacket,
};

const ABOUT_TRANSACTIONS: [SessionStateType; 3] = [
    SessionStateType::SESSION_TRACK_GTIDS,
    SessionStateType::SESSION_TRACK_TRANSACTION_STATE,
    SessionStateType::SESSION_TRACK_TRANSACTION_CHARACTERISTICS,
];

#[derive(Default)]
pub(crate) struct Status {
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
    /// The pool, and not a borrower, turned autocommit off. A transaction then needs no `BEGIN`, and a statement that
    /// is sent behind an unconfirmed command cannot commit, should that command fail.
    pub is_guarded: bool,
    autocommit_off: bool,
    in_transaction: bool,
}

impl Status {
    /// Takes note of the end of a result. The pool's own statements change nothing that it does not know of.
    pub(super) fn observe(&mut self, ok: &OkPacket<'_>, is_own: bool) {
        let status = ok.status_flags();
        self.autocommit_off = !status.contains(StatusFlags::SERVER_STATUS_AUTOCOMMIT);
        self.in_transaction = status.contains(StatusFlags::SERVER_STATUS_IN_TRANS);
        self.has_insert_id |= ok.last_insert_id().is_some();
        self.has_warnings |= ok.warnings() > 0;
        if !is_own && status.contains(StatusFlags::SERVER_SESSION_STATE_CHANGED) {
            // The bit alone means that the trackers were turned off. MySQL reports on transactions even when told not to.
            let entries = ok.session_state_info().unwrap_or_default();
            self.changed |=
                entries.is_empty() || entries.iter().any(|entry| !ABOUT_TRANSACTIONS.contains(&entry.data_type()));
        }
    }

    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    /// Whether the borrower has asked that its statements wait for its own `COMMIT`.
    pub fn borrower_defers_commit(&self) -> bool {
        self.autocommit_off && !self.is_guarded
    }

    pub fn autocommits(&self) -> bool {
        !self.autocommit_off
    }

    /// Whether the borrower has set something up that a new connection would lack, a transaction apart.
    pub fn has_state(&self) -> bool {
        self.changed || self.autocommit_off != self.is_guarded
    }

    /// Declares the present state to be the clean one.
    pub fn mark_clean(&mut self) {
        let Self { has_insert_id, has_warnings, autocommit_off, in_transaction, .. } = *self;
        *self = Self { has_insert_id, has_warnings, autocommit_off, in_transaction, ..Self::default() };
    }
}
