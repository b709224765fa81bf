//! The state machine against a model of a server, and its rules one by one.

use std::assert_matches;

use super::*;
use crate::sql::{Catalog, classify};

const OPEN: Flags = Flags { is_open: true, has_crossed: false };
const CLOSED: Flags = Flags { is_open: false, has_crossed: false };

fn traits(sql: &str) -> Traits {
    classify(sql, &Catalog::default())
}

fn error(code: u16) -> Error {
    Error::server(ErrorKind::Server, code, None, "on purpose")
}

fn scope() -> Opener {
    Opener::Scope(ScopeOptions::default())
}

fn begun() -> Transaction {
    let mut transaction = Transaction::default();
    transaction.enter(scope()).unwrap();
    assert_eq!(transaction.take_openings(), [BEGIN]);
    transaction
}

#[test]
fn a_scope_with_no_statement_costs_none() {
    let mut transaction = Transaction::default();
    transaction.enter(scope()).unwrap();
    assert_eq!(transaction.ending(), Ending::Nothing);
    transaction.enter(scope()).unwrap();
    assert_eq!(transaction.take_openings(), [BEGIN, "SAVEPOINT may_swoole_2"]);
    assert_eq!(transaction.ending(), Ending::Savepoint(2));
    transaction.leave();
    assert_eq!((transaction.ending(), transaction.take_openings().len()), (Ending::Transaction, 0));
}

#[test]
fn the_flags_tell_an_implicit_commit_and_the_words_do_not() {
    let replaced = Flags { has_crossed: true, ..OPEN };
    for (sql, flags, has_ended) in [
        ("DROP TABLE t", CLOSED, true),
        ("DROP TABLE t", OPEN, false),
        ("CALL p()", OPEN, false),
        ("CALL p()", replaced, true),
        ("BEGIN", OPEN, true),
    ] {
        let mut transaction = begun();
        transaction.note_success(traits(sql), flags, || sql);
        assert_eq!(transaction.check_not_ended().is_err(), has_ended, "{sql}");
    }
}

#[test]
fn only_a_conflict_that_left_nothing_is_run_again() {
    for (before, code, may_retry) in
        [("DO 1", 1213, true), ("DO 1", 1020, true), ("DO 1", 1062, false), ("CALL p()", 1213, false)]
    {
        let mut transaction = begun();
        transaction.note_success(traits(before), OPEN, || before);
        transaction.note_failure(false, &error(code), true);
        assert_eq!(transaction.leave(), may_retry, "{code} after {before}");
    }
}

#[test]
fn a_raw_transaction_that_was_rolled_back_takes_only_rollback_or_begin() {
    let mut transaction = Transaction::default();
    transaction.note_success(traits("BEGIN"), OPEN, || "");
    transaction.enter(scope()).unwrap();
    assert_eq!(transaction.take_openings(), ["SAVEPOINT may_swoole_1"]);
    transaction.note_failure(false, &error(1213), true);
    assert_eq!((transaction.ending(), transaction.leave()), (Ending::Nothing, false));
    assert_matches!(transaction.admit(Verb::Commit).map_err(|error| error.code()), Err(Some(1213)));
    assert_matches!((transaction.admit(Verb::Rollback), transaction.admit(Verb::Write)), (Ok(()), Ok(())));
}

/// However a server treats the statements, one in a scope is admitted only while the server is in the very
/// transaction that the outermost scope began.
#[test]
fn no_statement_of_a_scope_runs_outside_its_transaction() {
    let (mut admitted, mut refused) = (0, 0);
    for seed in 0..500 {
        let (mut random, mut transaction) = (fastrand::Rng::with_seed(seed), Transaction::default());
        // The server's transaction, and the one that the scopes began, by their numbers.
        let (mut on_server, mut own, mut depth) = (None, None, 0);
        for number in 0..60 {
            let step = random.u8(..12);
            if step == 0 && depth > 0 {
                if transaction.ending() == Ending::Transaction {
                    on_server = None;
                }
                let may_retry = transaction.leave();
                depth -= 1;
                assert!(!may_retry || depth == 0, "seed {seed}");
                continue;
            }
            transaction.note_flags(Flags { is_open: on_server.is_some(), has_crossed: false });
            if depth == 0 || step == 1 {
                depth += u32::from(transaction.enter(scope()).is_ok());
                continue;
            }
            if transaction.admit(Verb::Write).is_err() {
                assert_ne!(on_server, own, "seed {seed}");
                refused += 1;
                continue;
            }
            if transaction.take_openings().contains(&BEGIN.into()) {
                (on_server, own) = (Some(number), Some(number));
            }
            assert!(on_server.is_some() && on_server == own, "seed {seed}");
            admitted += 1;
            let (write, call) = (traits("DELETE FROM t"), traits("CALL p()"));
            on_server = match step {
                2 => Some(number + 100),
                3..=6 => None,
                _ => on_server,
            };
            match step {
                2 => transaction.note_success(call, Flags { has_crossed: true, ..OPEN }, || ""),
                3 => transaction.note_success(call, CLOSED, || ""),
                4 => transaction.note_failure(false, &error(1213), true),
                5 => transaction.note_loss(&error(2013)),
                6 | 7 => transaction.note_failure(false, &error(1205), true),
                _ => transaction.note_success(write, OPEN, || ""),
            }
        }
    }
    assert!(admitted > 1000 && refused > 1000, "{admitted} and {refused}");
}
