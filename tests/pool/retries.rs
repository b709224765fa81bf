//! After a lost reply, only a plain read outside a transaction is sent again.

use may_swoole::pool::{Conn, ErrorKind, Result};
use may_swoole_testdb::Fault;

use crate::support::*;

const ADD: &str = "UPDATE t SET n = n + 1";

/// Runs `body` while the reply to `pattern` is dropped. Returns its error, how much `n` rose, and the retries.
fn lose_reply(db: &Db, pattern: &str, body: impl FnOnce(&Conn) -> Result<()>) -> (Option<ErrorKind>, u32, u64) {
    db.run("UPDATE t SET n = 0");
    let (relay, builder) = db.relayed();
    let pool = builder.max_size(1).build().unwrap();
    let gate = relay.inject(Fault::drop_reply(pattern));
    let kind = pool.with_conn(body).err().map(|error| error.kind());
    assert!(gate.is_triggered());
    assert_whole(&pool, 1);
    (kind, db.value("SELECT n FROM t FOR UPDATE"), pool.stats().retries)
}

#[test]
fn a_write_or_commit_is_applied_once_and_reported_as_unknown() {
    let db = Db::new().with_table(1);
    let unknown = (Some(ErrorKind::OutcomeUnknown), 1, 0);
    assert_eq!(lose_reply(&db, ADD, |conn| conn.query_drop(ADD)), unknown);
    assert_eq!(lose_reply(&db, "marker", |conn| conn.exec_drop(format!("{ADD} WHERE ? <> ''"), ("marker",))), unknown);
    assert_eq!(lose_reply(&db, "COMMIT AND", |conn| conn.transaction(|conn| conn.query_drop(ADD))), unknown);
    let raw = |conn: &Conn| ["BEGIN", ADD, "COMMIT WORK"].iter().try_for_each(|sql| conn.query_drop(sql));
    assert_eq!(lose_reply(&db, "COMMIT WORK", raw), unknown);
}

#[test]
fn a_read_is_sent_again_only_if_a_new_connection_would_answer_alike() {
    let db = Db::new().with_table(1);
    let read = "SELECT n AS wanted FROM t";
    assert_eq!(lose_reply(&db, "wanted", |conn| conn.query_drop(read)), (None, 0, 1));
    assert_eq!(lose_reply(&db, "wanted", |conn| conn.exec_drop(read, ())), (None, 0, 1));
    for before in ["SET time_zone = '+03:00'", "BEGIN"] {
        let outcome = lose_reply(&db, "wanted", |conn| conn.query_drop(before).and_then(|()| conn.query_drop(read)));
        assert_eq!(outcome, (Some(ErrorKind::ConnectionLost), 0, 0), "after {before}");
    }
}

#[test]
fn a_read_that_is_lost_half_way_gives_each_row_once() {
    let db = Db::new().with_table(1000);
    let (relay, builder) = db.relayed();
    let pool = builder.max_size(1).build().unwrap();
    relay.inject(Fault::drop_reply("wanted").after_bytes(2000));
    let ids: Vec<u32> = pool.with_conn(|conn| conn.query("SELECT id AS wanted FROM t ORDER BY id")).unwrap();
    assert_eq!((ids, pool.stats().retries), ((1..=1000).collect(), 1));
}

#[test]
fn the_rest_of_a_lost_transaction_does_not_run_even_if_the_error_is_swallowed() {
    let db = Db::new().with_table(1);
    let careless = |conn: &Conn| {
        conn.query_drop(ADD)?;
        assert_eq!(conn.query_drop("SELECT 'lost'").unwrap_err().kind(), ErrorKind::ConnectionLost);
        assert!(conn.query_drop(ADD).is_err());
        Ok(())
    };
    assert_eq!(lose_reply(&db, "lost", |conn| conn.transaction(careless)), (Some(ErrorKind::TransactionEnded), 0, 0));
    let raw =
        |conn: &Conn| conn.query_drop("BEGIN").and_then(|()| careless(conn)).and_then(|()| conn.query_drop("COMMIT"));
    assert_eq!(lose_reply(&db, "lost", raw), (Some(ErrorKind::ConnectionLost), 0, 0));
}

#[test]
fn a_read_whose_function_writes_is_not_sent_again() {
    let db = Db::alone().with_table(1);
    db.run(format!(
        "CREATE FUNCTION bump() RETURNS INT DETERMINISTIC BEGIN {ADD}; RETURN 1; END; CREATE VIEW v AS SELECT bump() AS x"
    ));
    for sql in ["SELECT bump() AS wanted", "SELECT x AS wanted FROM v"] {
        assert_eq!(lose_reply(&db, "wanted", |conn| conn.query_drop(sql)), (Some(ErrorKind::OutcomeUnknown), 1, 0));
    }
}
