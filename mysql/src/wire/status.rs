//! What is known about the server's side of a connection, from its flags and trackers.

use mysql_common::{
    constants::{SessionStateType::*, StatusFlags},
    packets::{OkPacket, SessionStateInfo},
};

/// How far a session may be from a new login's. It only rises, until a reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wear {
    /// No borrower has sent anything.
    #[default]
    Fresh,
    /// As far as the server and the scans tell, nothing has changed. Stored code may have set user variables.
    Used,
    /// A statement failed or was left half read, so no flags said what it left behind.
    Doubtful,
    /// A statement changed something that outlives it, or may have.
    Changed,
    /// The connection must not serve another borrower, whatever is done to it.
    Spent,
}

bitflags::bitflags! {
    /// What ordinary statements leave behind, and a cheap statement can erase.
    #[derive(Clone, Copy, Default)]
    pub(crate) struct Traces: u8 {
        const INSERT_ID = 1;
        const WARNINGS = 2;
        const FOUND_ROWS = 4;
        /// Stored code has run, or may have, and could have taken named locks.
        const STORED_CODE = 8;
        /// A write has run, which could have met a trigger that is newer than the catalog.
        const WRITE = 16;
    }
}

#[derive(Default)]
pub(crate) struct Status {
    pub wear: Wear,
    pub traces: Traces,
    /// The tracker has reported the start or end of a transaction since the borrower's last statement was sent.
    pub crossed_transaction: bool,
    autocommit_off: bool,
    in_transaction: bool,
}

impl Status {
    /// Takes note of the end of a result. The pool's own statements change nothing that it does not know of.
    pub(super) fn observe(&mut self, ok: &OkPacket<'_>, is_own: bool) {
        let flags = ok.status_flags();
        self.autocommit_off = !flags.contains(StatusFlags::SERVER_STATUS_AUTOCOMMIT);
        self.in_transaction = flags.contains(StatusFlags::SERVER_STATUS_IN_TRANS);
        if ok.last_insert_id().is_some() {
            self.traces |= Traces::INSERT_ID;
        }
        if ok.warnings() > 0 {
            self.traces |= Traces::WARNINGS;
        }
        if !is_own && flags.contains(StatusFlags::SERVER_SESSION_STATE_CHANGED) {
            let entries = ok.session_state_info().unwrap_or_default();
            self.crossed_transaction |=
                entries.iter().any(|entry| entry.data_type() == SESSION_TRACK_TRANSACTION_CHARACTERISTICS);
            // The flag with no entry means that the trackers were turned off.
            if entries.is_empty() || entries.iter().any(|entry| self.is_change(entry)) {
                self.raise(Wear::Changed);
            }
        }
    }

    fn is_change(&self, entry: &SessionStateInfo<'_>) -> bool {
        match entry.data_type() {
            SESSION_TRACK_GTIDS | SESSION_TRACK_TRANSACTION_STATE => false,
            // Outside a transaction, any text is a `SET TRANSACTION` that waits for the next one.
            SESSION_TRACK_TRANSACTION_CHARACTERISTICS => !self.in_transaction && entry.data_ref().len() > 1,
            _ => true,
        }
    }

    pub fn raise(&mut self, wear: Wear) {
        self.wear = self.wear.max(wear);
    }

    /// As of the last reply that was not an error.
    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    pub fn autocommits(&self) -> bool {
        !self.autocommit_off
    }

    /// Whether the borrower has set something up that a new connection would lack, a transaction apart.
    pub fn has_state(&self) -> bool {
        self.wear >= Wear::Changed || self.autocommit_off
    }
}
