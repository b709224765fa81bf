//! What is known of a borrower's transaction. `BEGIN` and `SAVEPOINT` are put off until a statement needs them, and then go out
//! in the same write.

use crate::{
    Error, ErrorKind, Isolation, Result,
    session::Session,
    sql::{Traits, Verb},
    statement::Statement,
    wire::Status,
};

/// A savepoint ahead of a statement that runs unseen code. If it is gone afterwards, that code ended the transaction,
/// even if it went on to begin another.
pub(crate) const MARKER: &str = "SAVEPOINT may_swoole_marker";

// Spelled out, because `completion_type` can make the short forms chain or hang up.
pub(crate) const COMMIT: &str = "COMMIT AND NO CHAIN NO RELEASE";
pub(crate) const ROLLBACK: &str = "ROLLBACK AND NO CHAIN NO RELEASE";

fn set_isolation(level: Isolation) -> &'static str {
    match level {
        Isolation::ReadUncommitted => "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED",
        Isolation::ReadCommitted => "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
        Isolation::RepeatableRead => "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        Isolation::Serializable => "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct TransactionOptions {
    pub isolation: Option<Isolation>,
    pub read_only: bool,
    /// Leave the commit to a borrower that has turned autocommit off.
    pub respects_autocommit: bool,
}

#[derive(Default)]
pub(crate) struct Transaction {
    pub options: TransactionOptions,
    /// How many transaction scopes the borrower is in.
    pub depth: u32,
    /// How many of those the server has been told of.
    pub opened: u32,
    /// The borrower began a transaction by SQL, so even the outermost scope is a savepoint.
    pub is_inside_raw_one: bool,
    /// It was opened without `BEGIN`, so the server reports it only once a transactional table has been touched.
    is_implicit: bool,
    /// Whether the [`MARKER`] is set and has not been looked for yet.
    pub has_marker: bool,
    /// Unseen code has run in it, and may have committed a part.
    ran_unseen_code: bool,
    /// Why the server ended the transaction early.
    ended: Option<Error>,
}

impl Transaction {
    pub fn is_outside(&self) -> bool {
        self.depth == 0
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    /// Refuses statements that would run outside the transaction which their caller believes to be in.
    pub fn check_open(&mut self, next: &Statement) -> Result<()> {
        if self.is_outside() && matches!(next.traits.verb, Verb::Rollback | Verb::Begin) {
            self.ended = None;
        }
        self.check_not_ended()
    }

    pub fn check_not_ended(&self) -> Result<()> {
        let Some(cause) = self.ended.clone() else { return Ok(()) };
        // What may have been committed stays in doubt, however the body handled that error.
        let kind = if cause.kind() == ErrorKind::OutcomeUnknown { cause.kind() } else { ErrorKind::TransactionEnded };
        Err(cause.explain(kind, "the transaction has already ended"))
    }

    /// Opens a scope, and returns whether it is a whole transaction and not a savepoint.
    pub fn enter(&mut self, status: &Status, options: TransactionOptions) -> Result<bool> {
        let is_whole = self.is_outside()
            && !status.in_transaction()
            && !(options.respects_autocommit && status.borrower_defers_commit());
        if is_whole {
            self.options = options;
        } else if options.isolation.is_some_and(|isolation| Some(isolation) != self.options.isolation) {
            let problem = "a nested transaction cannot change the isolation level: set it on the outermost one";
            return Err(Error::new(ErrorKind::Usage, problem));
        } else if self.is_outside() {
            (self.is_inside_raw_one, self.is_implicit) = (true, !status.in_transaction());
        }
        self.depth += 1;
        Ok(is_whole)
    }

    pub fn is_whole(&self) -> bool {
        self.depth == 1 && !self.is_inside_raw_one
    }

    /// Closes a scope, and returns whether a deadlock undid all of a whole transaction.
    pub fn leave(&mut self, is_whole: bool) -> bool {
        self.depth -= 1;
        self.opened = self.opened.min(self.depth);
        if !self.is_outside() {
            return false;
        }
        let Self { ended, ran_unseen_code, .. } = std::mem::take(self);
        if !is_whole {
            self.ended = ended;
            return false;
        }
        !ran_unseen_code && ended.is_some_and(|cause| cause.is_deadlock() && cause.kind() == ErrorKind::Server)
    }

    /// Queues what must reach the server before the next statement.
    pub async fn catch_up(&mut self, session: &mut Session, next: Traits) -> Result<()> {
        if self.is_outside() {
            return session.wire.restore_autocommit().await;
        }
        // An error does not stop the commands behind it. If BEGIN or SAVEPOINT fails we close the connection, which
        // undoes the statement behind them as long as that could not commit.
        let mut is_safe = self.opened == self.depth || !next.may_commit;
        while self.opened < self.depth {
            self.opened += 1;
            if self.opened > 1 || self.is_inside_raw_one {
                session.wire.send_ahead(&format!("SAVEPOINT may_swoole_{}", self.opened)).await?;
            } else {
                is_safe &= !session.wire.status().autocommits();
                self.begin(session).await?;
            }
        }
        if next.may_commit && next.verb == Verb::Other {
            (self.has_marker, self.ran_unseen_code) = (true, true);
            session.wire.send_ahead(MARKER).await?;
        }
        if is_safe { Ok(()) } else { session.wire.settle().await }
    }

    async fn begin(&mut self, session: &mut Session) -> Result<()> {
        let wire = &mut session.wire;
        // Turning autocommit off pays if it can stay off, or if BEGIN might release the borrower's table locks.
        if wire.status().autocommits() && ((session.tracks && wire.pipelines) || wire.status().changed) {
            wire.status_mut().is_guarded = true;
            wire.send_ahead("SET autocommit=0").await?;
        }
        let TransactionOptions { isolation, read_only, .. } = self.options;
        self.is_implicit = wire.status().is_guarded && isolation.is_none() && !read_only;
        if self.is_implicit {
            return Ok(());
        }
        if let Some(isolation) = isolation {
            wire.send_ahead(set_isolation(isolation)).await?;
        }
        wire.send_ahead(if read_only { "START TRANSACTION READ ONLY" } else { "START TRANSACTION" }).await
    }

    pub fn note_success(&mut self, status: &Status, statement: &Statement) {
        let ends_it = matches!(statement.traits.verb, Verb::Begin | Verb::Commit | Verb::Rollback | Verb::Ddl);
        self.is_implicit &= !status.in_transaction() && !status.autocommits();
        if self.opened > 0 && (ends_it || !(status.in_transaction() || self.is_implicit)) {
            self.note_ended_by(format_args!("{:?}", statement.outline()));
        }
    }

    pub fn note_ended_by(&mut self, culprit: impl std::fmt::Display) {
        self.ended = Some(Error::new(ErrorKind::TransactionEnded, format!("{culprit} ended it")));
    }

    pub fn note_failure(&mut self, status: &Status, was_in_transaction: bool, error: &Error) {
        let was_open = was_in_transaction || (self.opened > 0 && !self.is_implicit);
        if (was_open && !status.in_transaction()) || ((was_open || self.opened > 0) && error.is_deadlock()) {
            self.ended = Some(error.clone());
        }
    }

    pub fn note_loss(&mut self, error: &Error) {
        if self.opened > 0 {
            self.ended.get_or_insert_with(|| error.clone());
        }
    }
}
