//! A pooled connection, with what is known of the server's session on it.

mod send;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::wire::Connection;

pub(crate) struct Session {
    pub wire: Connection,
    pub last_used: Instant,
    /// Whether the server reports changes to the session.
    pub tracks: bool,
    /// A statement with effects was left half read. It must run to its end, not be killed.
    pub must_drain: bool,
    /// Statements keep the database and `sql_mode` that they were prepared under, and those may have changed since.
    pub has_outdated_prepared: bool,
    pub origin: Origin,
    /// The statements that set the session up again after a reset.
    pub after_reset: Vec<String>,
    pub limits: ServerLimits,
    /// `init_connect` runs at login only, so after a reset the session would differ from a new one.
    pub can_reset: bool,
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
