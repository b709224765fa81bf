//! `retry` runs the outermost transaction again after a deadlock, and after nothing else.

use may_swoole::{
    pool::{self, Conn, ErrorKind, Pool},
    with_conn,
};
use may_swoole_testdb::{Fault, Relay};

use crate::fixture::{DUPLICATE_KEY, Database, NO_NOTES, SERVER, fail, note, pool_at};

/// Counts its runs, notes each one's number, and gives that number to `rest`.
#[with_conn(pool = pool, transaction, retry = 2)]
fn counted(
    conn: &Conn,
    pool: &Pool,
    runs: &mut u32,
    rest: impl Fn(&Conn, u32) -> pool::Result<()>,
) -> pool::Result<()> {
    *runs += 1;
    note(conn, &runs.to_string())?;
    rest(conn, *runs)
}

#[test]
fn only_the_last_run_leaves_rows() {
    let (database, mut runs) = (Database::new(), 0);
    counted(&database.pool(1), &mut runs, |conn, run| if run < 3 { database.deadlock(conn) } else { Ok(()) }).unwrap();
    assert_eq!(database.notes(), ["3"]);
}

#[test]
fn the_deadlock_is_returned_once_the_retries_are_spent() {
    let (database, mut runs) = (Database::new(), 0);
    assert!(counted(&database.pool(1), &mut runs, |conn, _| database.deadlock(conn)).unwrap_err().is_deadlock());
    assert_eq!(runs, 3);
    assert_eq!(database.notes(), NO_NOTES);
}

#[test]
fn only_the_outermost_retries_even_if_the_deadlock_is_swallowed() {
    let (database, mut outer_runs, inner_runs) = (Database::new(), 0, std::cell::RefCell::new(10));
    let pool = database.pool(1);
    counted(&pool, &mut outer_runs, |_, run| {
        let inner =
            counted(
                &pool,
                &mut inner_runs.borrow_mut(),
                |conn, _| if run == 1 { database.deadlock(conn) } else { Ok(()) },
            );
        assert_eq!(inner.is_err(), run == 1);
        Ok(())
    })
    .unwrap();
    assert_eq!((outer_runs, inner_runs.take()), (2, 12));
    assert_eq!(database.notes(), ["2", "12"]);
}

#[test]
fn retry_alone_is_a_transaction_and_sees_through_the_callers_error_type() {
    const RETRIES: u32 = 1;
    #[with_conn(pool = pool, retry = RETRIES)]
    fn hides_the_cause(conn: &Conn, pool: &Pool, database: &Database, is_first: &mut bool) -> anyhow::Result<()> {
        note(conn, &is_first.to_string())?;
        anyhow::ensure!(!std::mem::take(is_first) || database.deadlock(conn).is_ok(), "something went wrong");
        Ok(())
    }

    let database = Database::new();
    hides_the_cause(&database.pool(1), &database, &mut true).unwrap();
    assert_eq!(database.notes(), ["false"]);
}

#[test]
fn another_error_is_not_retried() {
    let (database, mut runs) = (Database::new(), 0);
    assert_eq!(counted(&database.pool(1), &mut runs, |conn, _| fail(conn)).unwrap_err().code(), DUPLICATE_KEY);
    assert_eq!(runs, 1);
}

#[test]
fn an_unknown_outcome_is_not_retried() {
    let (database, mut runs) = (Database::new(), 0);
    let relay = Relay::to(SERVER.port());
    let result = counted(&pool_at(&relay.url(&database.url), 1), &mut runs, |_, _| {
        relay.inject(Fault::drop_reply("COMMIT"));
        Ok(())
    });
    assert_eq!(result.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(runs, 1);
    assert_eq!(database.notes(), ["1"]);
}
