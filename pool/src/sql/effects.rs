//! What a piece of SQL can do besides computing its result.

use std::ops::{BitOr, BitOrAssign};

/// A set of effects. More is always the safer answer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Effects(u8);

impl Effects {
    pub const NONE: Self = Self(0);
    /// Leaves session state that the server's trackers may not report.
    pub const STATE: Self = Self(1);
    /// Must not be sent again: it writes, locks, or reads what only this borrower's connection holds.
    pub const ONCE: Self = Self(2);
    /// Needs a connection of its own.
    pub const EXCLUSIVE: Self = Self(4);
    /// Observes what earlier statements left, such as warnings or the last insert id.
    pub const DIAGNOSTICS: Self = Self(8);
    /// Mentions `FOUND_ROWS`.
    pub const FOUND_ROWS: Self = Self(16);
    /// What code that we cannot read might do.
    pub const UNKNOWN: Self = Self(Self::STATE.0 | Self::ONCE.0 | Self::EXCLUSIVE.0 | Self::DIAGNOSTICS.0);

    pub fn has_any(self, effects: Self) -> bool {
        self.0 & effects.0 != 0
    }
}

impl BitOr for Effects {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Effects {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
