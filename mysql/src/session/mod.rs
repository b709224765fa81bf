//! A pooled connection, with what is known of the server's session on it.

mod send;
mod traces;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use traces::ERASE_LOCKS;

use crate::wire::Connection;

pub(crate) struct Session {
    pub wire: Connection,
    pub last_used: Instant,
    pub abilities: Abilities,
    /// A statement with effects was left half read. It must run to its end, not be killed.
    pub must_drain: bool,
    /// Statements keep the database and `sql_mode` that they were prepared under, and those may have changed since.
    pub has_outdated_prepared: bool,
    pub origin: Origin,
    /// `None` if a reset cannot make the session equal to a new login's.
    pub restore: Option<Restore>,
    pub limits: ServerLimits,
}

bitflags::bitflags! {
    /// What the server, or the proxy before it, was found to do.
    #[derive(Clone, Copy)]
    pub(crate) struct Abilities: u8 {
        /// It reports changes to the session.
        const TRACKS = 1;
        /// It takes [`ERASE_LOCKS`].
        const RELEASES_LOCKS = 2;
        /// It takes [`NO_CHAIN`] after `COMMIT` and `ROLLBACK`.
        const NO_CHAIN = 4;
        /// It is a single server with no proxy before it, where a plain `START TRANSACTION` in a clean session has no
        /// cause to fail.
        const ALWAYS_BEGINS = 8;
    }
}

/// Overrides `completion_type`, which can make a bare `COMMIT` or `ROLLBACK` chain or hang up.
pub(crate) const NO_CHAIN: &str = " AND NO CHAIN NO RELEASE";

/// The session variables that differ from the global ones, with their values.
pub(crate) type OwnSettings = BTreeMap<String, String>;

/// How to set the session up again after a reset.
pub(crate) struct Restore {
    pub statements: Vec<String>,
    /// What the login gave, until the first reset has been compared with it.
    pub login: Option<OwnSettings>,
}

impl Session {
    /// `COMMIT` or `ROLLBACK`, in the form that suits the server.
    pub fn spell(&self, verb: &str) -> String {
        [verb, if self.abilities.contains(Abilities::NO_CHAIN) { NO_CHAIN } else { "" }].concat()
    }
}

/// What it takes to find a connection again from another one.
pub(crate) struct Origin {
    pub address: usize,
    pub credentials: Arc<Credentials>,
    /// Names the server and the client's socket there, if a `KILL` can be aimed safely.
    pub identity: Option<Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct ServerLimits {
    pub wait_timeout: Duration,
    pub max_packet: usize,
    pub kept_prepared: usize,
    pub cannot_prepare: bool,
}

pub(crate) struct Credentials {
    pub user: String,
    pub password: String,
}
