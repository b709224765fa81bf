//! Judges and cleans a returned connection, and now and then uses one to look at the server.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use may_swoole_pool::Condition;
use may_swoole_runtime::host;
use mysql_common::constants::Command;
use parking_lot::Mutex;

use super::{MysqlManager, facts::is_read_only, setup::only_row};
use crate::{Error, ErrorKind, Result, session::Session, sql::Catalog, transaction::ROLLBACK};

const CATALOG_INTERVAL: Duration = Duration::from_secs(5);
/// The wait after a look at the catalog that failed or was slow.
const CATALOG_RETRY: Duration = Duration::from_secs(30);
const WRITABLE_INTERVAL: Duration = Duration::from_millis(500);

/// When something is next due. Reading it takes no lock, because every return of a connection does.
pub(super) struct Schedule {
    origin: Instant,
    due_millis: AtomicU64,
}

impl Schedule {
    pub fn now() -> Self {
        Self { origin: Instant::now(), due_millis: 0.into() }
    }

    pub fn is_due(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.origin).as_millis() as u64 >= self.due_millis.load(Relaxed)
    }

    pub fn postpone(&self, delay: Duration) {
        self.due_millis.store((self.origin.elapsed() + delay).as_millis() as u64, Relaxed);
    }

    fn make_due(&self) {
        self.due_millis.store(0, Relaxed);
    }
}

pub(super) struct Inspections {
    catalog: Schedule,
    writable: Schedule,
    history: Mutex<CatalogHistory>,
}

#[derive(Default)]
struct CatalogHistory {
    last_seen: Option<Arc<Catalog>>,
    /// Counts schema changes, so that a look which overlapped one is not believed.
    changes: u64,
}

impl Inspections {
    pub fn new() -> Self {
        Self { catalog: Schedule::now(), writable: Schedule::now(), history: Mutex::default() }
    }
}

impl MysqlManager {
    /// Assumes the worst of every statement until the next look at the catalog, which the next return brings about.
    pub fn note_schema_change(&self) {
        let mut history = self.inspections.history.lock();
        history.changes += 1;
        self.statements.set_catalog(&Catalog::unknown().into());
        self.inspections.catalog.make_due();
    }

    pub(super) fn condition_of(&self, session: &mut Session) -> Condition {
        session.wire.shrink_buffers();
        let wire = &session.wire;
        if wire.is_broken() || wire.status().spent || (wire.is_busy() && !session.must_drain) {
            Condition::Broken
        } else if wire.is_busy()
            || wire.status().in_transaction()
            || self.needs_reset(session)
            || self.inspections.catalog.is_due(session.last_used)
            || self.is_writable_check_due(session)
        {
            Condition::Dirty
        } else {
            Condition::Clean
        }
    }

    pub(super) async fn clean_up(&self, session: &mut Session) -> Result<()> {
        session.must_drain = false;
        session.wire.settle().await?;
        self.restore(session).await?;
        if self.is_writable_check_due(session) {
            self.check_writable(session).await?;
        }
        self.retry_pipelining();
        self.look_at_catalog(session).await
    }

    /// Reads the definitions of triggers, routines and views, if that is due, on a clean connection.
    pub async fn look_at_catalog(&self, session: &mut Session) -> Result<()> {
        let started = Instant::now();
        let changes = {
            let history = self.inspections.history.lock();
            if !self.inspections.catalog.is_due(started) {
                return Ok(());
            }
            self.inspections.catalog.postpone(CATALOG_RETRY);
            history.changes
        };
        session.wire.restore_autocommit().await?;
        let catalog = Arc::new(Catalog::from_rows(session.wire.query(Catalog::QUERY).await?.rows));
        // The trackers may take the server's own views for a change.
        session.wire.status_mut().mark_clean();

        let mut history = self.inspections.history.lock();
        if history.changes == changes {
            self.inspections.catalog.postpone((100 * started.elapsed()).clamp(CATALOG_INTERVAL, CATALOG_RETRY));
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
        }
        Ok(())
    }

    fn needs_reset(&self, session: &Session) -> bool {
        let status = session.wire.status();
        status.has_state() || status.doubtful || (status.used && (self.options.always_reset || !session.tracks))
    }

    async fn restore(&self, session: &mut Session) -> Result<()> {
        if session.wire.status().in_transaction() && !self.needs_reset(session) {
            session.wire.send_ahead(ROLLBACK).await?;
            session.wire.settle().await?;
        }
        if self.needs_reset(session) || session.wire.status().in_transaction() {
            self.reset(session).await?;
        }
        Ok(())
    }

    async fn reset(&self, session: &mut Session) -> Result<()> {
        let cannot_reset = |reason| Err(Error::new(ErrorKind::ConnectionLost, reason));
        if !session.can_reset {
            return cannot_reset("a reset would undo the server's init_connect");
        }
        self.activity.resets.fetch_add(1, Relaxed);
        let wire = &mut session.wire;
        let may_have_changed_database = wire.status().may_have_changed_database;
        wire.send_command_ahead(Command::COM_RESET_CONNECTION, "").await?;
        for sql in &session.after_reset {
            wire.send_ahead(sql).await?;
        }
        // A reset also keeps the borrower's database.
        match &self.target.database {
            _ if !may_have_changed_database => {}
            Some(database) => wire.send_command_ahead(Command::COM_INIT_DB, database).await?,
            None if only_row(wire.query("SELECT DATABASE() IS NULL").await?)? => {}
            None => return cannot_reset("a connection cannot go back to having no database"),
        }
        // An error does not stop the commands behind it, so the user's statements wait for the verdict.
        for sql in &self.options.init {
            wire.settle().await?;
            wire.send_ahead(sql).await?;
        }
        wire.settle().await?;
        wire.status_mut().mark_clean();
        Ok(())
    }

    fn is_writable_check_due(&self, session: &Session) -> bool {
        self.needs_writable() && self.inspections.writable.is_due(session.last_used)
    }

    /// Errors alone would not show a demotion to a privileged user, nor to one that only reads.
    async fn check_writable(&self, session: &mut Session) -> Result<()> {
        self.inspections.writable.postpone(WRITABLE_INTERVAL);
        if is_read_only(&mut session.wire).await? {
            self.retire_all();
        }
        Ok(())
    }
}
