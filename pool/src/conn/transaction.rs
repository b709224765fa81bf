//! Transactions and their nesting. `BEGIN` and `SAVEPOINT` are put off until a statement needs them, and then go out
//! in the same write.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    time::Instant,
};

use super::{Conn, borrow::Borrow};
use crate::{
    Error, ErrorKind, Pool, Result,
    server::{Link, Statement},
    sql::{Traits, Verb},
    wire::Session,
};

// Spelled out, because `completion_type` can make the short forms chain or hang up.
const COMMIT: &str = "COMMIT AND NO CHAIN NO RELEASE";
pub(crate) const ROLLBACK: &str = "ROLLBACK AND NO CHAIN NO RELEASE";
/// "Got error during COMMIT" and "Query execution was interrupted" can both come after the commit point.
const UNSURE_COMMIT_CODES: [u16; 2] = [1180, 1317];

/// The isolation level of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// `READ UNCOMMITTED`
    ReadUncommitted,
    /// `READ COMMITTED`
    ReadCommitted,
    /// `REPEATABLE READ`, the servers' default.
    RepeatableRead,
    /// `SERIALIZABLE`
    Serializable,
}

impl Isolation {
    fn statement(self) -> &'static str {
        match self {
            Self::ReadUncommitted => "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED",
            Self::ReadCommitted => "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
            Self::RepeatableRead => "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
            Self::Serializable => "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct TransactionOptions {
    pub isolation: Option<Isolation>,
    pub read_only: bool,
}

#[derive(Default)]
pub(super) struct Transaction {
    pub options: TransactionOptions,
    /// How many transaction scopes the borrower is in.
    depth: u32,
    /// How many of those the server has been told of.
    opened: u32,
    /// The borrower began a transaction by SQL, so even the outermost scope is a savepoint.
    is_inside_raw_one: bool,
    /// Whether the latest statement could commit.
    may_commit: bool,
    /// Why the server ended the transaction early.
    ended: Option<Error>,
}

impl Transaction {
    pub fn is_outside(&self) -> bool {
        self.depth == 0
    }

    pub fn is_inside_raw_one(&self) -> bool {
        self.is_inside_raw_one
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    /// Refuses statements that would run outside the transaction which their caller believes to be in.
    pub fn check_open(&mut self, next: &Statement) -> Result<()> {
        let is_rollback = || next.sql.trim_start().get(..8).is_some_and(|word| word.eq_ignore_ascii_case("rollback"));
        if self.has_ended() && self.is_outside() && is_rollback() {
            self.ended = None;
        }
        self.check_not_ended()
    }

    fn check_not_ended(&self) -> Result<()> {
        let Some(cause) = self.ended.clone() else { return Ok(()) };
        // What may have been committed stays in doubt, however the body handled that error.
        let kind = if cause.kind() == ErrorKind::OutcomeUnknown { cause.kind() } else { ErrorKind::TransactionEnded };
        Err(cause.explain(kind, "the transaction has already ended"))
    }

    /// Queues what must reach the server before the next statement.
    pub async fn catch_up(&mut self, link: &mut Link, next: Traits) -> Result<()> {
        self.may_commit = next.may_commit;
        let wire = &mut link.wire;
        if self.is_outside() {
            return wire.restore_autocommit().await;
        }
        if self.opened == self.depth {
            return Ok(());
        }
        // An error does not stop the commands behind it. If BEGIN or SAVEPOINT fails we close the connection, which
        // undoes the statement behind them as long as that could not commit.
        let mut is_safe = !next.may_commit;
        while self.opened < self.depth {
            self.opened += 1;
            if self.opened > 1 || self.is_inside_raw_one {
                wire.slip_in(&format!("SAVEPOINT may_swoole_{}", self.opened)).await?;
                continue;
            }
            let session = wire.session();
            is_safe &= session.is_guarded && !session.autocommits();
            if link.tracks && wire.pipelines && !session.is_guarded && !session.has_state() {
                wire.session_mut().is_guarded = true;
                wire.slip_in("SET autocommit=0").await?;
            }
            if let Some(isolation) = self.options.isolation {
                wire.slip_in(isolation.statement()).await?;
            }
            wire.slip_in(if self.options.read_only { "START TRANSACTION READ ONLY" } else { "START TRANSACTION" })
                .await?;
        }
        if is_safe { Ok(()) } else { wire.settle().await }
    }

    pub fn note_success(&mut self, session: &Session, statement: &Statement) {
        let begins_anew = matches!(statement.traits.verb, Verb::TransactionControl) && statement.traits.may_commit;
        if self.opened > 0 && (begins_anew || !self.is_open(session)) {
            let cause = format!("{:?} committed it or rolled it back", statement.outline());
            self.ended = Some(Error::new(ErrorKind::TransactionEnded, cause));
        }
    }

    pub fn note_failure(&mut self, session: &Session, was_in_transaction: bool, error: &Error) {
        if (was_in_transaction || self.opened > 0) && (error.is_deadlock() || !self.is_open(session)) {
            self.ended = Some(error.clone());
        }
    }

    pub fn note_loss(&mut self, error: &Error) {
        if self.opened > 0 {
            self.ended.get_or_insert_with(|| error.clone());
        }
    }

    fn is_open(&self, session: &Session) -> bool {
        // After CREATE TEMPORARY TABLE, MySQL wrongly tracks the transaction as an implicit one.
        if self.opened == 0 || self.is_inside_raw_one || !self.may_commit {
            session.in_transaction()
        } else {
            session.in_explicit_transaction()
        }
    }
}

impl Borrow {
    /// Returns whether the scope is a whole transaction, and not a savepoint.
    fn enter(&mut self, pool: &Pool, options: TransactionOptions) -> Result<bool> {
        self.end_abandoned(pool)?;
        self.transaction.check_not_ended()?;
        self.check_session()?;
        self.bind(pool, Instant::now())?;
        let in_transaction = self.link().wire.session().in_transaction();
        let transaction = &mut self.transaction;
        let is_whole = transaction.is_outside() && !in_transaction;
        if is_whole {
            transaction.options = options;
        } else if options.isolation.is_some_and(|isolation| Some(isolation) != transaction.options.isolation) {
            let problem = "a nested transaction cannot change the isolation level: set it on the outermost one";
            return Err(Error::new(ErrorKind::Usage, problem));
        }
        transaction.is_inside_raw_one |= transaction.is_outside() && in_transaction;
        transaction.depth += 1;
        Ok(is_whole)
    }

    fn commit(&mut self, pool: &Pool, is_whole: bool) -> Result<()> {
        self.end_abandoned(pool)?;
        self.transaction.check_not_ended()?;
        // A savepoint needs no release: the next one of its name replaces it.
        if !is_whole || self.transaction.opened == 0 {
            return Ok(());
        }
        self.control(pool, COMMIT, true).map_err(|error| match error.code() {
            Some(code) if UNSURE_COMMIT_CODES.contains(&code) => {
                error.explain(ErrorKind::OutcomeUnknown, "outcome unknown, the transaction may have been committed")
            }
            _ => error,
        })
    }

    fn roll_back(&mut self, pool: &Pool, is_whole: bool) {
        let _ = self.end_abandoned(pool);
        let Transaction { depth, opened, .. } = self.transaction;
        let result = match &self.lease {
            Some(link) if is_whole && link.wire.session().in_transaction() => self.control(pool, ROLLBACK, false),
            Some(_) if !is_whole && opened == depth && !self.transaction.has_ended() => {
                self.control(pool, &format!("ROLLBACK TO SAVEPOINT may_swoole_{depth}"), false)
            }
            _ => Ok(()),
        };
        if let Err(error) = result {
            self.start(None, false, Instant::now());
            self.lose(pool, error);
        }
    }

    /// Returns whether a deadlock ended the whole transaction.
    fn leave(&mut self, is_whole: bool) -> bool {
        let transaction = &mut self.transaction;
        transaction.depth -= 1;
        transaction.opened = transaction.opened.min(transaction.depth);
        transaction.is_inside_raw_one &= !transaction.is_outside();
        is_whole
            && std::mem::take(transaction)
                .ended
                .is_some_and(|cause| cause.is_deadlock() && cause.kind() == ErrorKind::Server)
    }

    fn control(&mut self, pool: &Pool, sql: &str, commits: bool) -> Result<()> {
        self.start(None, commits, Instant::now());
        self.drive(pool, async |borrow| {
            borrow.link().wire.queue_query(sql);
            borrow.mark_sent();
            borrow.link().wire.settle().await
        })?;
        self.finish(pool, false);
        Ok(())
    }
}

impl Conn {
    /// Runs `body` in a transaction: commits if it returns `Ok`, and rolls back on `Err` or a panic. Inside another
    /// transaction it is a savepoint. Suspends.
    ///
    /// # Errors
    /// The body's error, or else that of the commit. If the server has ended the transaction early, by a deadlock, a
    /// lost connection or an implicit commit, the commit fails with that cause even if the body ignored it.
    pub fn transaction<T, E: From<Error>>(&self, body: impl FnOnce(&Self) -> Result<T, E>) -> Result<T, E> {
        self.attempt_transaction(TransactionOptions::default(), body).0
    }

    /// Also tells whether running the body again is safe and may help.
    pub(crate) fn attempt_transaction<T, E: From<Error>>(
        &self,
        options: TransactionOptions,
        body: impl FnOnce(&Self) -> Result<T, E>,
    ) -> (Result<T, E>, bool) {
        let is_whole = match self.borrow().and_then(|mut borrow| borrow.enter(&self.pool, options)) {
            Ok(is_whole) => is_whole,
            Err(error) => return (Err(error.into()), false),
        };
        // Caught, because the rollback suspends, which nothing may do while a panic unwinds. The commit is inside
        // because a cancel can unwind from its wait.
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let value = body(self)?;
            self.borrow()?.commit(&self.pool, is_whole)?;
            Ok(value)
        }));
        let mut deadlocked = false;
        if let Ok(borrow) = self.borrow() {
            let mut borrow = scopeguard::guard(borrow, |mut borrow| deadlocked = borrow.leave(is_whole));
            if !matches!(outcome, Ok(Ok(_))) {
                borrow.roll_back(&self.pool, is_whole);
            }
        }
        (outcome.unwrap_or_else(|panic| resume_unwind(panic)), deadlocked)
    }
}
