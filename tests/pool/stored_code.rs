//! Triggers that the account cannot list, and stored code that is newer than the pool's catalog.

use may_swoole::{
    co,
    pool::{Conn, ErrorKind, Pool, Result},
};
use may_swoole_testdb::Fault;

use crate::support::*;

const LEAST: &str = "SELECT, INSERT, UPDATE, DELETE, EXECUTE";

#[test]
fn writes_of_an_account_that_cannot_list_triggers_cost_no_reset() {
    let db = Db::alone().with_table(1);
    let pool = patient(&db.account_url(LEAST)).max_size(1).build().unwrap();
    let prepared = db.counter("Com_stmt_prepare");
    let update = |conn: &Conn| conn.exec_drop("UPDATE t SET n = n + ? WHERE id = 1", (0,));
    for _ in 0..100 {
        pool.with_conn(update).and(pool.scope().transaction().run(update)).unwrap();
    }
    assert_eq!((pool.stats().resets, db.counter("Com_stmt_prepare") - prepared), (0, 1));
}

/// A pool whose catalog lacks a trigger on `t` that sets `@last` and takes the lock `held`.
fn with_unseen_trigger(db: &Db) -> Pool {
    let pool = patient(&db.account_url(LEAST)).max_size(1).build().unwrap();
    db.run(
        "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW BEGIN SELECT NEW.n INTO @last; DO GET_LOCK('held', 0); END",
    );
    pool
}

#[test]
fn the_lock_of_an_unseen_trigger_is_released_by_the_next_statement_or_in_a_pause() {
    let db = Db::alone().with_table(0);
    let pool = with_unseen_trigger(&db);
    let is_free = || db.value::<bool>("SELECT IS_FREE_LOCK('held')");
    let insert = || {
        let conn = pool.acquire().unwrap();
        conn.query_drop("INSERT INTO t (n) VALUES (7)").unwrap();
        assert!(!is_free());
    };
    insert();
    let next = pool.acquire().unwrap();
    next.query_drop("SELECT 1").unwrap();
    assert!(is_free());
    drop(next);
    insert();
    eventually("the idle connection lets go", is_free);
}

#[test]
fn the_variable_of_an_unseen_trigger_reaches_its_borrower_and_no_other() {
    let db = Db::alone().with_table(0);
    let pool = with_unseen_trigger(&db);
    let after = |first: &str| -> Result<Option<Option<u32>>> {
        pool.acquire()?.query_drop("INSERT INTO t (n) VALUES (7)")?;
        pool.with_conn(|conn| conn.query_drop(first).and_then(|()| conn.query_first("SELECT @last")))
    };
    assert_eq!(after("SELECT n FROM t").unwrap(), Some(None));
    assert_eq!(after("INSERT INTO t (n) VALUES (8)").unwrap(), Some(Some(8)));
    assert_eq!(after("DELETE FROM t").unwrap(), Some(None));
}

#[test]
fn a_read_through_a_view_that_is_newer_than_the_catalog_is_not_sent_again() {
    let db = Db::alone().with_table(1);
    let (relay, builder) = db.relayed();
    let pool = builder.max_size(1).build().unwrap();
    db.run(
        "CREATE FUNCTION bump() RETURNS INT DETERMINISTIC BEGIN UPDATE t SET n = n + 1; RETURN 1; END;
         CREATE VIEW v AS SELECT bump() AS x",
    );
    relay.inject(Fault::drop_reply("wanted"));
    let error = pool.with_conn(|conn| conn.query_drop("SELECT x AS wanted FROM v")).unwrap_err();
    assert_eq!((error.kind(), db.value::<u32>("SELECT n FROM t FOR UPDATE")), (ErrorKind::OutcomeUnknown, 11));
}

#[test]
fn no_read_is_shared_under_an_overdue_catalog() {
    let db = Db::new().with_table(1);
    let pool = db.pool(1);
    let is_shared = || {
        let before = pool.stats().shared_reads;
        pool.with_conn(|conn| conn.query_drop("SELECT n FROM t")).unwrap();
        pool.stats().shared_reads > before
    };
    eventually("the read is shared", || is_shared() && pool.stats().shared_reads > 200);
    // Reading the catalog is put off by 5 to 30 seconds, by how long it took.
    let is_ever_overdue = [5_600, 31_000].into_iter().any(|pause| co::sleep(ms(pause)).is_ok() && !is_shared());
    assert!(is_ever_overdue);
    eventually("it is shared again", is_shared);
}
