//! Keeps the catalog of a server's triggers, routines and views up to date.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use may_swoole_runtime::host;
use parking_lot::Mutex;

use super::{MysqlManager, schedule::Schedule};
use crate::{Result, session::Session, sql::Catalog, wire::Traces};

const INTERVAL: Duration = Duration::from_secs(5);
/// The wait after a read that failed or was slow.
const LONGEST_INTERVAL: Duration = Duration::from_secs(30);
/// How long a catalog stays in use after the next read is due, so that a busy pool is never without one.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) struct CatalogWatch {
    next_read: Schedule,
    expiry: Schedule,
    history: Mutex<History>,
    /// When the last successful read started. It is locked during a read.
    last_read: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct History {
    last_seen: Option<Arc<Catalog>>,
    /// Counts schema changes, so that a read which overlapped one is not believed.
    changes: u64,
}

impl CatalogWatch {
    pub(super) fn new() -> Self {
        Self { next_read: Schedule::now(), expiry: Schedule::now(), history: Mutex::default(), last_read: None.into() }
    }

    pub(super) fn is_due(&self, now: Instant) -> bool {
        self.next_read.is_due(now)
    }

    /// Whether it is too old to say that a statement runs no stored code.
    pub fn is_overdue(&self, now: Instant) -> bool {
        self.expiry.is_due(now)
    }
}

impl MysqlManager {
    /// Assumes the worst of every statement until the next read of the catalog, which the next return brings about.
    pub fn note_schema_change(&self) {
        let mut history = self.catalog.history.lock();
        history.changes += 1;
        self.statements.set_catalog(&Catalog::unknown().into());
        self.catalog.next_read.make_due();
    }

    pub async fn read_catalog_if_due(&self, session: &mut Session) -> Result<()> {
        let now = Instant::now();
        if !self.catalog.is_due(now) {
            return Ok(());
        }
        self.catalog.next_read.postpone(LONGEST_INTERVAL);
        self.read_catalog_after(session, now).await
    }

    /// Reads the catalog on a clean connection, unless another read has started since `moment`.
    pub async fn read_catalog_after(&self, session: &mut Session, moment: Instant) -> Result<()> {
        let mut last_read = self.catalog.last_read.lock().await;
        if *last_read > Some(moment) {
            return Ok(());
        }
        let (started, changes, wear) =
            (Instant::now(), self.catalog.history.lock().changes, session.wire.status().wear);
        let catalog = Arc::new(Catalog::from_rows(session.wire.query(Catalog::QUERY).await?.rows));
        let status = session.wire.status_mut();
        // The trackers may take the server's own views for a change.
        (status.wear, status.traces) = (wear, status.traces | Traces::FOUND_ROWS);

        let mut history = self.catalog.history.lock();
        if history.changes != changes {
            return Ok(());
        }
        *last_read = Some(started);
        let interval = (100 * started.elapsed()).clamp(INTERVAL, LONGEST_INTERVAL);
        self.catalog.next_read.postpone(interval);
        self.catalog.expiry.postpone(interval + GRACE);
        self.statements.set_catalog(&catalog);
        let last = history.last_seen.replace(catalog.clone());
        if !catalog.hidden.is_empty() && last.as_ref().is_none_or(|last| last.hidden != catalog.hidden) {
            host::warn(format_args!(
                "statements that name {:?} are slowed by a reset, because this account may not read their view or \
                 trigger definitions: grant it SHOW VIEW and TRIGGER",
                catalog.hidden.iter().take(10).collect::<Vec<_>>()
            ));
        }
        if last.is_some_and(|last| last != catalog) {
            // What is new there may already have left state on any connection.
            self.retire_all();
        }
        Ok(())
    }
}
