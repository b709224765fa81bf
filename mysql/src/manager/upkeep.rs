//! Judges and cleans a returned connection, and now and then uses one to look at the server.

use std::time::Duration;

use may_swoole_pool::Condition;

use super::{MysqlManager, facts::is_read_only};
use crate::{
    Result,
    session::{Abilities, Session},
    wire::{Traces, Wear},
};

const WRITABLE_INTERVAL: Duration = Duration::from_millis(500);
/// After these the session could hold a named lock, which others would wait for while the connection is idle.
const LOCKS: Traces = Traces::STORED_CODE.union(Traces::WRITE);

impl MysqlManager {
    pub(super) fn condition_of(&self, session: &mut Session) -> Condition {
        session.wire.shrink_buffers();
        let (wire, status) = (&session.wire, session.wire.status());
        if wire.is_broken() || status.wear == Wear::Spent || (wire.runs_statement() && !session.must_drain) {
            Condition::Broken
        } else if wire.is_busy()
            || status.in_transaction()
            || self.needs_reset(session)
            || self.catalog.is_due(session.last_used)
            || self.is_writable_check_due(session)
        {
            Condition::Dirty
        } else if status.traces.intersects(LOCKS) {
            Condition::CleanIfIdle
        } else {
            Condition::Clean
        }
    }

    pub(super) async fn clean_up(&self, session: &mut Session) -> Result<()> {
        session.must_drain = false;
        session.wire.settle().await?;
        if session.wire.status().in_transaction() && !self.needs_reset(session) {
            session.wire.queue_own(&session.spell("ROLLBACK"));
            session.wire.settle().await?;
        }
        if self.needs_reset(session) || session.wire.status().in_transaction() {
            self.reset(session).await?;
        }
        session.erase(LOCKS).await?;
        session.wire.settle().await?;
        if self.is_writable_check_due(session) {
            self.check_writable(session).await?;
        }
        self.retry_pipelining();
        self.read_catalog_if_due(session).await
    }

    fn needs_reset(&self, session: &Session) -> bool {
        let (status, can) = (session.wire.status(), |ability| session.abilities.contains(ability));
        let most_wear = if self.options.always_reset || !can(Abilities::TRACKS) { Wear::Fresh } else { Wear::Used };
        status.wear > most_wear
            || !status.autocommits()
            || (status.traces.contains(Traces::STORED_CODE) && !can(Abilities::RELEASES_LOCKS))
    }

    fn is_writable_check_due(&self, session: &Session) -> bool {
        self.needs_writable() && self.writable_check.is_due(session.last_used)
    }

    /// Errors alone would not show a demotion to a privileged user, nor to one that only reads.
    async fn check_writable(&self, session: &mut Session) -> Result<()> {
        self.writable_check.postpone(WRITABLE_INTERVAL);
        session.wire.status_mut().traces |= Traces::FOUND_ROWS;
        if is_read_only(&mut session.wire).await? {
            self.retire_all();
        }
        Ok(())
    }
}
