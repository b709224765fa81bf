//! What a piece of SQL can do besides computing its result.

bitflags::bitflags! {
    /// A set of effects. More is always the safer answer.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub(super) struct Effects: u8 {
        /// Leaves session state that the server's trackers may not report.
        const STATE = 1;
        /// Must not be sent again: it writes, locks, or reads what only this borrower's connection holds.
        const ONCE = 2;
        /// Needs a connection of its own.
        const EXCLUSIVE = 4;
        /// Observes what earlier statements left, such as warnings or the last insert id.
        const DIAGNOSTICS = 8;
        /// Mentions `FOUND_ROWS`.
        const FOUND_ROWS = 16;
        /// Runs a view, trigger or routine. Another client can replace those at any time.
        const STORED_CODE = 32;
        /// Observes what stored code can leave without the server reporting it: user variables, named locks and the last
        /// value of a sequence.
        const VARIABLES = 64;
        /// Leaves state that survives a reset.
        const LASTING = 128;
    }
}

impl Effects {
    pub const NONE: Self = Self::empty();
    /// What a statement might do when the catalog is not known.
    pub const UNCHECKED: Self = Self::STATE.union(Self::DIAGNOSTICS).union(Self::STORED_CODE);
    /// What code that we cannot read might do.
    pub const UNKNOWN: Self = Self::UNCHECKED.union(Self::VARIABLES);
}
