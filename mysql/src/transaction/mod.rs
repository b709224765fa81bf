//! A borrower's transaction, as a state machine with no I/O. Its inputs are the scopes that the borrower enters and
//! leaves, and what the server says.
//!
//! The statement that opens a scope is put off until the first statement in it, and then goes out ahead of that.

#[cfg(test)]
mod tests;

use std::{borrow::Cow, fmt::Display};

use may_swoole_pool::ScopeOptions;

use crate::{
    Error, ErrorKind, Isolation, Result,
    sql::{Traits, Verb},
};

pub(crate) const BEGIN: &str = "START TRANSACTION";
const DEADLOCK: u16 = 1213;
/// With MariaDB's `innodb_snapshot_isolation`, a row has changed since the transaction's snapshot.
const RECORD_CHANGED: u16 = 1020;

/// Who began the transaction that the scopes are in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Opener {
    /// The outermost scope, by `START TRANSACTION`.
    Scope(ScopeOptions),
    /// `exec_batch`, by turning autocommit off, where `START TRANSACTION` might release the borrower's table locks.
    Batch,
    /// The borrower's own SQL, so even the outermost scope is a savepoint.
    Sql,
}

/// What is known of the transaction on the server.
#[derive(Clone, Debug, Default)]
enum Phase {
    #[default]
    Closed,
    Open,
    /// A statement failed, and an error has no flags. If the transaction turns out to be gone, this is why it ended.
    Unsure(Option<Error>),
    /// The server ended it early, and the borrower may believe that it is still open.
    Ended(Error),
}

#[derive(Debug)]
struct Scopes {
    opener: Opener,
    depth: u32,
    /// How many of them the server has been told of.
    sent: u32,
    /// A statement that could commit has run, so a part of the work may be there to stay.
    may_be_committed: bool,
}

/// What a reply says about the transaction.
#[derive(Clone, Copy)]
pub(crate) struct Flags {
    pub is_open: bool,
    /// A transaction began or ended on the way.
    pub has_crossed: bool,
}

/// What it takes to end the innermost scope.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Nothing,
    Savepoint(u32),
    Transaction,
    /// As `Transaction`, and then autocommit goes back on.
    Batch,
}

#[derive(Debug, Default)]
pub(crate) struct Transaction {
    phase: Phase,
    scopes: Option<Scopes>,
}

impl Transaction {
    /// `None` outside all scopes.
    pub fn opener(&self) -> Option<Opener> {
        self.scopes.as_ref().map(|scopes| scopes.opener)
    }

    pub fn is_outside(&self) -> bool {
        self.scopes.is_none()
    }

    /// Whether the borrower has begun a transaction by SQL that may still be open.
    pub fn is_raw(&self) -> bool {
        self.opener().map_or(matches!(self.phase, Phase::Open | Phase::Unsure(_)), |opener| opener == Opener::Sql)
    }

    pub fn is_unsure(&self) -> bool {
        matches!(self.phase, Phase::Unsure(_))
    }

    pub fn check_not_ended(&self) -> Result<()> {
        let Phase::Ended(cause) = &self.phase else { return Ok(()) };
        // What may have been committed stays in doubt, however the body handled that error.
        let kind = if cause.kind() == ErrorKind::OutcomeUnknown { cause.kind() } else { ErrorKind::TransactionEnded };
        Err(cause.clone().explain(kind, "the transaction has already ended"))
    }

    /// Refuses a statement that would run outside the transaction which its caller believes to be in.
    pub fn admit(&mut self, verb: Verb) -> Result<()> {
        if matches!((&self.phase, &self.scopes, verb), (Phase::Ended(_), None, Verb::Rollback | Verb::Begin)) {
            self.phase = Phase::Closed;
        }
        self.check_not_ended()
    }

    /// Opens a scope. `opener` counts only if there is no transaction yet.
    pub fn enter(&mut self, opener: Opener) -> Result<()> {
        self.check_not_ended()?;
        let isolation = |opener| if let Opener::Scope(options) = opener { options.isolation } else { None };
        let outermost = self.opener().unwrap_or(if self.is_raw() { Opener::Sql } else { opener });
        if isolation(opener).is_some() && isolation(opener) != isolation(outermost) {
            let problem = "a nested transaction cannot change the isolation level: set it on the outermost one";
            return Err(Error::new(ErrorKind::Usage, problem));
        }
        self.scopes.get_or_insert(Scopes { opener: outermost, depth: 0, sent: 0, may_be_committed: false }).depth += 1;
        Ok(())
    }

    /// The statements that must go ahead of the next one. They count as sent.
    pub fn take_openings(&mut self) -> Vec<Cow<'static, str>> {
        let mut openings = Vec::new();
        let Some(scopes) = &mut self.scopes else { return openings };
        while scopes.sent < scopes.depth {
            scopes.sent += 1;
            match (scopes.sent, scopes.opener) {
                (1, Opener::Scope(options)) => {
                    openings.extend(options.isolation.map(|level| set_isolation(level).into()));
                    openings.push(if options.read_only { "START TRANSACTION READ ONLY" } else { BEGIN }.into());
                    self.phase = Phase::Open;
                }
                (1, Opener::Batch) => openings.push("SET autocommit=0".into()),
                (level, _) => openings.push(format!("SAVEPOINT may_swoole_{level}").into()),
            }
        }
        openings
    }

    pub fn ending(&self) -> Ending {
        match (&self.scopes, &self.phase) {
            (Some(Scopes { depth, sent, .. }), _) if sent < depth => Ending::Nothing,
            (Some(Scopes { opener: Opener::Scope(_), depth: 1, .. }), _) => Ending::Transaction,
            (Some(Scopes { opener: Opener::Batch, depth: 1, .. }), _) => Ending::Batch,
            (None, _) | (_, Phase::Ended(_)) => Ending::Nothing,
            (Some(scopes), _) => Ending::Savepoint(scopes.depth),
        }
    }

    /// Closes the innermost scope. Returns whether that was a whole transaction which lost a conflict and has
    /// committed nothing.
    pub fn leave(&mut self) -> bool {
        let Some(scopes) = &mut self.scopes else { return false };
        scopes.depth -= 1;
        scopes.sent = scopes.sent.min(scopes.depth);
        let left = self.scopes.take_if(|scopes| scopes.depth == 0);
        let Some(scopes) = left.filter(|scopes| scopes.opener != Opener::Sql) else { return false };
        match std::mem::take(&mut self.phase) {
            Phase::Unsure(Some(cause)) | Phase::Ended(cause) => is_conflict(&cause) && !scopes.may_be_committed,
            _ => false,
        }
    }

    /// A statement of the borrower's has succeeded. `name` is for the error, should it have ended the transaction.
    pub fn note_success<N: Display>(&mut self, traits: Traits, flags: Flags, name: impl FnOnce() -> N) {
        if self.is_unsure() {
            return self.note_flags(flags);
        }
        let has_ended = matches!(traits.verb, Verb::Begin | Verb::Commit | Verb::Rollback)
            || (traits.may_commit && flags.has_crossed && matches!(self.phase, Phase::Open))
            || (!flags.is_open && matches!(self.phase, Phase::Open));
        self.phase = match &mut self.scopes {
            Some(_) if has_ended => {
                Phase::Ended(Error::new(ErrorKind::TransactionEnded, format!("{} ended it", name())))
            }
            _ if flags.is_open => Phase::Open,
            _ => Phase::Closed,
        };
        self.note_run(traits.may_commit);
    }

    /// The server has rejected a statement. `may_commit` says whether it could have committed before it failed.
    pub fn note_failure(&mut self, may_commit: bool, error: &Error, autocommits: bool) {
        self.note_run(may_commit);
        self.phase = match self.phase {
            // With another state it is from a `SIGNAL`, which undoes nothing.
            Phase::Open if error.code() == Some(DEADLOCK) && matches!(error.sql_state(), None | Some("40001")) => {
                Phase::Ended(error.clone())
            }
            // A borrower that sends DDL in a transaction of its own expects the commit.
            Phase::Open if may_commit && self.is_outside() && !is_conflict(error) => Phase::Unsure(None),
            Phase::Open => Phase::Unsure(Some(error.clone())),
            // With autocommit off, the statement may have opened one.
            Phase::Closed if !autocommits => {
                Phase::Unsure(Some(error.clone()).filter(|error| !self.is_outside() && is_conflict(error)))
            }
            _ => return,
        };
    }

    /// A reply has come to a command that cannot end a transaction, which settles an unsure one.
    pub fn note_flags(&mut self, flags: Flags) {
        let Phase::Unsure(cause) = &mut self.phase else { return };
        let is_replaced = flags.has_crossed && self.scopes.as_ref().is_some_and(|scopes| scopes.may_be_committed);
        self.phase = match cause.take() {
            Some(cause) if !flags.is_open || is_replaced => Phase::Ended(cause),
            _ if flags.is_open => Phase::Open,
            _ => Phase::Closed,
        };
    }

    /// The connection is gone.
    pub fn note_loss(&mut self, error: &Error) {
        match (&self.phase, &self.scopes) {
            (Phase::Ended(_), _) => {}
            (_, Some(Scopes { sent: 1.., .. })) => self.phase = Phase::Ended(error.clone()),
            _ => self.phase = Phase::Closed,
        }
    }

    fn note_run(&mut self, may_commit: bool) {
        if let Some(scopes) = &mut self.scopes {
            scopes.may_be_committed |= may_commit;
        }
    }
}

/// Whether the server undid the work in favour of another transaction, so that a new run may succeed.
fn is_conflict(error: &Error) -> bool {
    error.kind() == ErrorKind::Server && matches!(error.code(), Some(DEADLOCK | RECORD_CHANGED))
}

fn set_isolation(level: Isolation) -> &'static str {
    match level {
        Isolation::ReadUncommitted => "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED",
        Isolation::ReadCommitted => "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
        Isolation::RepeatableRead => "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        Isolation::Serializable => "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
    }
}
