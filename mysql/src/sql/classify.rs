//! Decides what the pool may do with a statement. When unsure, it gives the safe answer.

use super::{
    catalog::Catalog,
    effects::Effects,
    scan::{Source, scan},
    tokens::{END, Token, Tokens, readings},
};

/// The kind of a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    /// Also `WITH .. SELECT`, `TABLE`, `VALUES`, and any of them in parentheses.
    Select,
    /// `INSERT`, `UPDATE`, `DELETE` or `REPLACE`.
    Write,
    /// Also `START TRANSACTION`.
    Begin,
    Commit,
    /// Of the whole transaction.
    Rollback,
    /// `SAVEPOINT`, `RELEASE` or `ROLLBACK TO`.
    Savepoint,
    /// A change of the schema or of accounts. Not one of a temporary table.
    Ddl,
    Xa,
    Other,
}

/// What the pool needs to know about a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Traits {
    pub verb: Verb,
    /// Could leave session state that the server's trackers do not report.
    pub leaves_state: bool,
    /// A read with no side effect, no lock and no use of what earlier statements left: safe to send again on a new
    /// connection.
    pub repeatable: bool,
    /// A repeatable `SELECT` that does not depend on its connection, and after which `FOUND_ROWS()` is the number
    /// of rows returned.
    pub shareable: bool,
    /// Could leave state that even a reset keeps.
    pub spoils_connection: bool,
    /// Runs stored code, or writes where there may be triggers that the account cannot list.
    pub runs_stored_code: bool,
    /// Could observe user variables, named locks or the last value of a sequence.
    pub reads_variables: bool,
    /// Mentions `FOUND_ROWS`, itself or in a visible definition that it reaches.
    pub reads_found_rows: bool,
    /// Could change what `FOUND_ROWS()` gives: it selects, shows or runs code that is not in view.
    pub sets_found_rows: bool,
    /// Could observe earlier statements: their warnings, row counts or last insert id.
    pub reads_diagnostics: bool,
    /// Could commit an open transaction, even if it fails.
    pub may_commit: bool,
    /// Could change what a statement is prepared under, such as the database or `sql_mode`.
    pub outdates_prepared: bool,
    /// Could change which triggers, views and routines there are, or which of them are visible.
    pub outdates_catalog: bool,
}

/// Classifies `sql` so that the answer holds under every `sql_mode` and server version.
pub(crate) fn classify(sql: &str, catalog: &Catalog) -> Traits {
    readings(sql)
        .filter_map(|tokens| classify_reading(tokens, catalog))
        .reduce(Traits::safer)
        .unwrap_or_else(|| Opening::UNKNOWN.traits(Effects::NONE))
}

fn classify_reading(tokens: Tokens<'_>, catalog: &Catalog) -> Option<Traits> {
    let found = scan(tokens.clone(), Source::Statement, catalog)?;
    let mut opening = Opening::of(tokens);
    if found.is_ambiguous && opening.verb != Verb::Xa {
        // The body of a trigger or routine has semicolons of its own.
        let verb = if opening.verb == Verb::Ddl { Verb::Ddl } else { Verb::Other };
        opening = Opening { verb, outdates_catalog: verb == Verb::Ddl, ..Opening::UNKNOWN };
    } else if opening.verb == Verb::Select && found.writes {
        opening.verb = Verb::Write;
    }
    let mut effects = found.effects;
    if catalog.is_unknown() && (found.reaches_table || found.writes) {
        effects |= Effects::UNCHECKED;
    } else if catalog.misses_triggers() && found.writes {
        effects |= Effects::STORED_CODE;
    }
    let traits = opening.traits(effects);
    Some(Traits { sets_found_rows: traits.sets_found_rows || found.selects, ..traits })
}

impl Traits {
    fn safer(self, other: Traits) -> Traits {
        Traits {
            verb: match (self.verb, other.verb) {
                (Verb::Xa, _) | (_, Verb::Xa) => Verb::Xa,
                (one, another) if one == another => one,
                _ => Verb::Other,
            },
            leaves_state: self.leaves_state || other.leaves_state,
            spoils_connection: self.spoils_connection || other.spoils_connection,
            runs_stored_code: self.runs_stored_code || other.runs_stored_code,
            reads_variables: self.reads_variables || other.reads_variables,
            repeatable: self.repeatable && other.repeatable,
            shareable: self.shareable && other.shareable,
            reads_found_rows: self.reads_found_rows || other.reads_found_rows,
            sets_found_rows: self.sets_found_rows || other.sets_found_rows,
            reads_diagnostics: self.reads_diagnostics || other.reads_diagnostics,
            may_commit: self.may_commit || other.may_commit,
            outdates_prepared: self.outdates_prepared || other.outdates_prepared,
            outdates_catalog: self.outdates_catalog || other.outdates_catalog,
        }
    }
}

/// What the first words of a statement tell.
struct Opening {
    verb: Verb,
    effects: Effects,
    may_commit: bool,
    outdates_prepared: bool,
    outdates_catalog: bool,
}

impl Opening {
    const UNKNOWN: Opening = Opening {
        verb: Verb::Other,
        effects: Effects::UNKNOWN,
        may_commit: true,
        outdates_prepared: true,
        outdates_catalog: false,
    };

    fn of(mut tokens: Tokens<'_>) -> Opening {
        let first = tokens.find(|&token| token != Token::Symbol(b'(')).unwrap_or(END);
        let Token::Word(word) = first else { return Opening::UNKNOWN };
        let mut buffer = [0; "savepoint".len()];
        let Some(keyword) = buffer.get_mut(..word.len()) else { return Opening::UNKNOWN };
        keyword.copy_from_slice(word.as_bytes());
        keyword.make_ascii_lowercase();
        let mentions = |keywords| tokens.clone().any(|token| token.is_any(keywords));
        let (verb, effects, may_commit) = match &*keyword {
            b"select" | b"with" | b"values" | b"table" => (Verb::Select, Effects::NONE, false),
            b"insert" | b"update" | b"delete" | b"replace" => (Verb::Write, Effects::ONCE, false),
            // On MariaDB, BEGIN also opens a compound statement.
            b"begin" if tokens.clone().all(|token| token == END || token.is("work")) => {
                (Verb::Begin, Effects::ONCE, true)
            }
            b"start" if tokens.peek().is("transaction") => (Verb::Begin, Effects::ONCE, true),
            b"commit" => (Verb::Commit, Effects::ONCE, true),
            b"rollback" if !mentions(&["to"]) => (Verb::Rollback, Effects::ONCE, false),
            b"rollback" | b"savepoint" | b"release" => (Verb::Savepoint, Effects::ONCE, false),
            b"create" | b"drop" if names_temporary_table(tokens.clone()) => (Verb::Other, Effects::STATE, false),
            b"drop" if tokens.peek().is("prepare") => (Verb::Other, Effects::STATE, false),
            b"create" | b"alter" | b"drop" | b"rename" | b"truncate" | b"grant" | b"revoke" => {
                (Verb::Ddl, Effects::STATE, true)
            }
            b"show" if mentions(&["warnings", "errors", "profile", "profiles"]) => {
                (Verb::Other, Effects::DIAGNOSTICS, false)
            }
            b"show" | b"describe" | b"desc" | b"explain" => (Verb::Other, Effects::NONE, false),
            b"do" => (Verb::Other, Effects::ONCE, false),
            b"set" if !set_may_commit(tokens.clone()) => (Verb::Other, Effects::STATE, false),
            b"use" | b"get" | b"handler" => (Verb::Other, Effects::STATE, false),
            _ if first.is("xa") || mentions(&["xa"]) => (Verb::Xa, Effects::UNKNOWN, true),
            // A procedure restores the database and `sql_mode` as it returns.
            b"call" => return Opening { effects: Effects::UNCHECKED, outdates_prepared: false, ..Opening::UNKNOWN },
            _ => return Opening::UNKNOWN,
        };
        let outdates_prepared = first.is("use") || (first.is("set") && !sets_only_user_variables(tokens.clone()));
        let stored_code = ["trigger", "view", "function", "procedure", "package", "rename"];
        let outdates_catalog =
            verb == Verb::Ddl && (first.is_any(&["rename", "grant", "revoke"]) || mentions(&stored_code));
        Opening { verb, effects, may_commit, outdates_prepared, outdates_catalog }
    }

    fn traits(self, found: Effects) -> Traits {
        let effects = self.effects | found;
        let repeatable =
            !effects.intersects(Effects::STATE | Effects::ONCE | Effects::DIAGNOSTICS | Effects::STORED_CODE);
        Traits {
            verb: self.verb,
            leaves_state: effects.intersects(Effects::STATE),
            // A reset would corrupt a prepared XA transaction on MariaDB.
            spoils_connection: self.verb == Verb::Xa || effects.contains(Effects::STATE | Effects::LASTING),
            runs_stored_code: effects.intersects(Effects::STORED_CODE),
            reads_variables: effects.intersects(Effects::VARIABLES),
            repeatable,
            shareable: repeatable && self.verb == Verb::Select && !effects.intersects(Effects::EXCLUSIVE),
            reads_found_rows: effects.intersects(Effects::FOUND_ROWS),
            sets_found_rows: self.verb == Verb::Select || (self.verb == Verb::Other && (repeatable || self.may_commit)),
            reads_diagnostics: effects.intersects(Effects::DIAGNOSTICS),
            may_commit: self.may_commit,
            outdates_prepared: self.outdates_prepared,
            outdates_catalog: self.outdates_catalog,
        }
    }
}

/// Whether `sql` creates or drops a temporary table.
pub(crate) fn is_about_temporary_table(sql: &str) -> bool {
    readings(sql).any(|mut tokens| tokens.next().is_some() && names_temporary_table(tokens))
}

fn names_temporary_table(tokens: Tokens<'_>) -> bool {
    let mut words = tokens.skip_while(|token| token.is_any(&["or", "replace"]));
    words.next().is_some_and(|token| token.is("temporary"))
        && words.next().is_some_and(|token| token.is_any(&["table", "tables", "sequence"]))
}

/// Any comma counts as the start of an assignment, which errs on the safe side.
fn sets_only_user_variables(mut tokens: Tokens<'_>) -> bool {
    let mut starts_assignment = true;
    tokens.all(|token| {
        !std::mem::replace(&mut starts_assignment, token == Token::Symbol(b',')) || token == Token::UserVariable
    })
}

fn set_may_commit(mut tokens: Tokens<'_>) -> bool {
    tokens.peek().is_any(&["password", "statement", "default", "resource"])
        || tokens.any(|token| match token {
            Token::Quoted(quoted) => quoted[1..quoted.len() - 1].eq_ignore_ascii_case("autocommit"),
            _ => token.is_any(&["autocommit", "password"]),
        })
}
