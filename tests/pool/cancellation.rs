//! A cancel or a timeout at any point leaves nothing behind, on the server or in the pool.

use may_swoole::{
    co,
    pool::{Conn, ErrorKind, FromRow, Result, Row, RowError},
};
use may_swoole_testdb::Fault;
use mysql::prelude::Queryable;

use crate::support::*;

#[test]
fn a_cancel_at_each_step_of_a_transaction_leaves_a_clean_pool() {
    fn body(conn: &Conn, fails: bool) -> Result<()> {
        conn.exec_drop("INSERT INTO t (n) VALUES (?)", (-1,))?;
        conn.query_drop("SELECT id AS many FROM t")?;
        if fails { conn.query_drop("SELECT missing") } else { Ok(()) }
    }
    let steps = [
        ("INSERT INTO", 0, ErrorKind::Canceled),
        ("START TRANSACTION", 0, ErrorKind::Canceled),
        ("AS many", 300, ErrorKind::Canceled),
        ("COMMIT AND", 0, ErrorKind::OutcomeUnknown),
        ("ROLLBACK", 0, ErrorKind::Server),
    ];
    for (pattern, bytes, expected) in steps {
        let db = Db::new().with_table(200);
        let (relay, builder) = db.relayed();
        let pool = builder.max_size(1).build().unwrap();
        let (gate, user) = (relay.inject(Fault::hold_reply(pattern).after_bytes(bytes)), pool.clone());
        let result = co::run(move || {
            let victim =
                co::go(move || user.scope().transaction().run(|conn| body(conn, pattern == "ROLLBACK"))).unwrap();
            let gate = std::sync::Arc::new(gate);
            let waiting = gate.clone();
            co::blocking(move || waiting.wait_for_reply()).unwrap();
            assert!(co::cancel(victim.id()));
            let result = victim.join().unwrap();
            gate.release();
            result
        });
        assert_eq!(result.unwrap().unwrap_err().kind(), expected, "at {pattern}");
        pool.acquire().unwrap().query_drop("INSERT INTO t (n) VALUES (-2)").unwrap();
        let added: String = db.value("SELECT GROUP_CONCAT(n ORDER BY id) FROM t WHERE n < 0");
        assert_eq!(added, if pattern == "COMMIT AND" { "-1,-2" } else { "-2" }, "at {pattern}");
    }
}

#[test]
fn a_query_that_times_out_is_stopped_on_the_server() {
    let db = Db::new().with_table(1000);
    let pool = db.pool(1);
    for sql in ["SELECT SLEEP(600)", "SELECT SUM(a.n ^ b.n ^ c.n ^ d.n) FROM t a, t b, t c, t d"] {
        let mut kind = None;
        let _ = co::timeout(ms(200), || kind = pool.with_conn(|conn| conn.query_drop(sql)).err().map(|e| e.kind()));
        std::assert_matches!(kind, Some(ErrorKind::QueryTimeout | ErrorKind::AcquireTimeout));
        eventually("it is stopped", || db.running(sql) == 0);
        assert_eq!(value::<u32>(&pool.acquire().unwrap(), "SELECT SLEEP(0.1)"), 0, "the kill hit the next borrower");
    }
}

#[test]
fn a_write_that_times_out_on_a_lock_does_not_commit_later() {
    let db = Db::new().with_table(1);
    let pool = db.builder().max_size(1).query_timeout(ms(1000)).build().unwrap();
    let mut blocker = db.admin();
    blocker.query_drop("BEGIN; SELECT * FROM t FOR UPDATE").unwrap();
    let error = pool.with_conn(|conn| conn.query_drop("UPDATE t SET n = 0")).unwrap_err();
    assert!(error.kind() == ErrorKind::OutcomeUnknown && error.is_unavailable(), "{error}");
    eventually("it is stopped", || db.running("SET n = 0") == 0);
    blocker.query_drop("COMMIT").unwrap();
    assert_eq!(db.value::<u32>("SELECT n FROM t FOR UPDATE"), 10);
}

#[test]
fn a_timeout_block_does_not_hide_an_unknown_outcome() {
    let db = Db::new().with_table(1);
    let (relay, builder) = db.relayed();
    let conn = builder.build().unwrap().acquire().unwrap();
    relay.inject(Fault::hold_reply("UPDATE"));
    let error = co::timeout(ms(2000), || conn.query_drop("UPDATE t SET n = 0")).unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
}

#[test]
fn a_nested_transaction_that_runs_out_of_time_leaves_the_outer_one_whole() {
    let db = Db::alone().with_table(1);
    db.run("CREATE PROCEDURE adds() UPDATE t SET n = n + 1");
    let inner = |conn: &Conn| {
        conn.query_drop("SELECT LAST_INSERT_ID()").and(conn.query_drop("UPDATE t SET n = 0"))?;
        Result::<()>::Ok(co::sleep(AGES)?)
    };
    let outer = |conn: &Conn| {
        conn.query_drop("CALL adds()")?;
        assert!(co::timeout(ms(2000), || conn.transaction(inner)).is_err());
        Result::<()>::Ok(())
    };
    db.pool(1).scope().transaction().run(outer).unwrap();
    assert_eq!(db.value::<u32>("SELECT n FROM t"), 11);
}

#[test]
fn no_read_is_sent_once_the_time_is_up() {
    let db = Db::new().with_table(1);
    let pool = db.pool(1);
    let read = |conn: &Conn| conn.query_drop("SELECT n FROM t");
    eventually("the read is shared", || pool.with_conn(read).is_ok() && pool.stats().shared_reads > 50);
    let sent = pool.stats().query.count;
    assert!(co::timeout(ms(0), || pool.with_conn(read)).is_err());
    let conn = pool.acquire().unwrap();
    assert!(co::timeout(ms(0), || read(&conn)).is_err());
    assert_eq!(pool.stats().query.count, sent);
}

#[test]
fn rows_that_come_faster_than_a_thread_converts_them_do_not_outlast_its_limit() {
    struct Slow;
    impl FromRow for Slow {
        fn from_row(_: Row) -> std::result::Result<Self, RowError> {
            std::thread::sleep(ms(1));
            Ok(Self)
        }
    }
    let db = Db::new().with_table(500);
    let conn = db.pool(1).acquire().unwrap();
    assert!(co::timeout(ms(200), || conn.query::<Slow>("SELECT REPEAT('x', 20000) FROM t a, t b LIMIT 5000")).is_err());
}
