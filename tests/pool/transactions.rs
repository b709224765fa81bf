//! Transactions beside a borrower's own transaction SQL, locks and procedures.

use may_swoole::{
    co,
    pool::{Conn, Error, ErrorKind, Isolation, Result},
};
use mysql::prelude::Queryable;

use crate::{rewriter::Rewriter, support::*};

const ADD: &str = "UPDATE t SET n = n + 1";

#[test]
fn a_forgotten_transaction_is_rolled_back_at_once_and_not_committed_by_the_next_borrower() {
    let db = Db::new().with_table(0);
    let pool = db.pool(1);
    for (opening, id) in [("START TRANSACTION", 1), ("SET autocommit = 0", 2)] {
        let conn = pool.acquire().unwrap();
        conn.query_drop(opening).unwrap();
        conn.exec_drop("INSERT INTO t VALUES (?, 0), (100, 0)", (id,)).unwrap();
        conn.release();
        // This would wait for the row lock if the rollback were left to the next borrow.
        db.run("INSERT INTO t VALUES (100, 0); DELETE FROM t WHERE id = 100");
        pool.scope().transaction().run(|conn| conn.exec_drop("INSERT INTO t VALUES (?, 0)", (id + 10,))).unwrap();
    }
    assert_eq!(db.value::<String>("SELECT GROUP_CONCAT(id ORDER BY id) FROM t"), "11,12");
}

#[test]
fn statements_after_a_transaction_commit_by_themselves() {
    let db = Db::new().with_table(1);
    let pool = db.pool(1);
    let add = |conn: &Conn| conn.query_drop("UPDATE t SET n = n + 1");
    for round in 1..=3 {
        pool.scope().transaction().run(add).unwrap();
        pool.scope().transaction().run(add).unwrap();
        let conn = pool.acquire().unwrap();
        add(&conn).unwrap();
        assert_eq!(db.value::<u32>("SELECT n FROM t"), 10 + 3 * round);
        assert_eq!(value::<u32>(&conn, "SELECT @@autocommit"), 1);
    }
}

#[test]
fn a_failed_transaction_on_a_table_without_transactions_leaves_no_lock() {
    let db = Db::new();
    db.run("CREATE TABLE m (n INT) ENGINE = MyISAM");
    let pool = db.pool(1);
    let fails = |conn: &Conn| conn.query_drop("SELECT * FROM m").and(conn.exec_drop("SELECT ?", ()));
    pool.scope().transaction().run(fails).unwrap_err();
    db.run("SET lock_wait_timeout = 30; DROP TABLE m");
}

#[test]
fn a_write_behind_a_failed_begin_is_not_committed() {
    let db = Db::new().with_table(1);
    let proxy = Rewriter::to(&db);
    let pool = patient(&proxy.url).max_size(1).build().unwrap();
    let add = || pool.scope().isolation(Isolation::ReadCommitted).run(|conn| conn.query_drop(ADD));
    for committed_before in [0, 2] {
        (0..committed_before).for_each(|_| add().unwrap());
        proxy.replace_once("START TRANSACTION", "SPOILT TRANSACTIO");
        assert_eq!(add().unwrap_err().code(), Some(1064));
    }
    assert_whole(&pool, 1);
    assert_eq!(db.value::<u32>("SELECT n FROM t FOR UPDATE"), 12);
}

#[test]
fn a_plain_begin_that_fails_against_all_odds_gives_an_unknown_outcome() {
    let db = Db::new().with_table(1);
    let proxy = Rewriter::to(&db);
    let pool = patient(&proxy.url).max_size(1).build().unwrap();
    proxy.replace_once("START TRANSACTION", "SPOILT TRANSACTIO");
    let error = pool.scope().run_with_retry(3, |conn| conn.query_drop(ADD)).unwrap_err();
    assert_eq!((error.kind(), error.code()), (ErrorKind::OutcomeUnknown, Some(1064)));
}

#[test]
fn behind_a_proxy_a_write_waits_for_its_begin() {
    let db = Db::new().with_table(1);
    let proxy = Rewriter::to(&db);
    // A proxy that speaks MySQL shows by giving another id than the server's.
    proxy.replace_once("BINARY), CONNECTION_ID()", "BINARY), 0              ");
    let pool = patient(&proxy.url).max_size(1).build().unwrap();
    proxy.replace_once("START TRANSACTION", "SPOILT TRANSACTIO");
    assert_eq!(
        pool.scope().transaction().run(|conn| conn.query_drop(ADD)).unwrap_err().kind(),
        ErrorKind::ConnectionLost
    );
    assert_whole(&pool, 1);
    assert_eq!(db.value::<u32>("SELECT n FROM t FOR UPDATE"), 10);
}

#[test]
fn a_server_that_takes_only_a_bare_commit_gets_one() {
    let db = Db::new().with_table(1);
    let proxy = Rewriter::to(&db);
    proxy.replace_once("AND NO CHAIN", "NO SUCH FORM");
    let pool = patient(&proxy.url).max_size(1).build().unwrap();
    proxy.replace_once("AND NO CHAIN", "NO SUCH FORM");
    pool.scope().transaction().run(|conn| conn.query_drop(ADD)).unwrap();
    pool.scope().transaction().run(|conn| conn.query_drop(ADD).and(conn.query_drop("SELECT missing"))).unwrap_err();
    assert_whole(&pool, 1);
    assert_eq!((db.value::<u32>("SELECT n FROM t"), pool.stats().opened), (11, 1));
}

#[test]
fn a_scope_inside_the_transaction_of_an_acquired_connection_joins_it() {
    let db = Db::new().with_table(1);
    let pool = db.pool(2);
    let conn = pool.acquire().unwrap();
    let fails = |_: &Conn| pool.with_conn(|inner| inner.query_drop(ADD)).and(conn.query_drop("SELECT missing"));
    assert_eq!(conn.transaction(fails).unwrap_err().code(), Some(1054));
    assert_eq!(db.value::<u32>("SELECT n FROM t"), 10);
}

#[test]
fn a_transaction_whose_snapshot_is_outdated_runs_again() {
    let db = Db::new().with_table(1);
    // MySQL has no such check, so there the first run goes through.
    let init = if db.server.is_mariadb() { "SET innodb_snapshot_isolation = ON" } else { "DO 0" };
    let (pool, mut runs) = (db.builder().init(init).build().unwrap(), 0);
    let body = |conn: &Conn| {
        conn.query_drop("SELECT n FROM t")?;
        runs += 1;
        if runs == 1 {
            db.run(ADD);
        }
        conn.query_drop(ADD)
    };
    pool.scope().run_with_retry(2, body).unwrap();
    assert_eq!((runs, db.value::<u32>("SELECT n FROM t")), (1 + u32::from(db.server.is_mariadb()), 12));
}

#[test]
fn a_transaction_that_a_statement_ends_or_replaces_does_not_commit() {
    let db = Db::alone().with_table(1);
    db.run(
        "CREATE PROCEDURE commits() BEGIN COMMIT; UPDATE t SET n = n + 1; END;
         CREATE PROCEDURE begins() START TRANSACTION;
         CREATE PROCEDURE adds() UPDATE t SET n = n + 1",
    );
    let pool = db.pool(1);
    let run = |statements: &[&str]| {
        pool.scope().transaction().run(|conn| statements.iter().try_for_each(|sql| conn.query_drop(sql)))
    };
    for sql in ["CALL commits()", "CALL begins()", "ROLLBACK AND CHAIN", "BEGIN", "COMMIT AND CHAIN"] {
        for statements in [&[sql][..], &[ADD, sql, ADD]] {
            assert_eq!(run(statements).unwrap_err().kind(), ErrorKind::TransactionEnded, "{statements:?}");
        }
    }
    let before: u32 = db.value("SELECT n FROM t");
    run(&["CREATE TEMPORARY TABLE scratch (a INT)", "CALL adds()", "SAVEPOINT a", ADD, "ROLLBACK TO a", "CALL adds()"])
        .unwrap();
    let changed =
        pool.scope().transaction().run(|conn| conn.query_drop("CALL adds()").and(conn.query("SELECT ROW_COUNT()")));
    assert_eq!((changed.unwrap(), db.value::<u32>("SELECT n FROM t")), (vec![1], before + 3));
    assert_whole(&pool, 1);
}

#[test]
fn a_deadlock_after_a_call_is_not_retried_because_a_part_may_be_committed() {
    let db = Db::alone().with_table(1);
    db.run("CREATE PROCEDURE p() BEGIN START TRANSACTION; SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213; END");
    let result = db.pool(1).scope().run_with_retry(2, |conn| conn.query_drop(ADD).and(conn.query_drop("CALL p()")));
    assert!(result.unwrap_err().is_deadlock());
    assert_eq!(db.value::<u32>("SELECT n FROM t"), 11);
}

#[test]
fn after_a_deadlock_in_a_raw_transaction_only_rollback_or_begin_is_accepted() {
    let db = Db::alone().with_table(1);
    db.run("CREATE PROCEDURE deadlock() BEGIN ROLLBACK; SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213; END");
    let conn = db.pool(1).acquire().unwrap();
    for way_out in ["/* PDO */ ROLLBACK", "BEGIN"] {
        ["BEGIN", ADD, "SAVEPOINT s"].iter().for_each(|sql| conn.query_drop(sql).unwrap());
        assert!(conn.query_drop("CALL deadlock()").unwrap_err().is_deadlock());
        for sql in ["ROLLBACK TO SAVEPOINT s", ADD, "COMMIT"] {
            assert_eq!(conn.query_drop(sql).unwrap_err().kind(), ErrorKind::TransactionEnded);
        }
        conn.query_drop(way_out).unwrap();
        assert_eq!(value::<u32>(&conn, "SELECT n FROM t"), 10);
    }
}

#[test]
fn a_batch_keeps_the_borrowers_autocommit_and_table_locks() {
    let db = Db::new().with_table(0);
    let pool = db.pool(1);
    let batch = |conn: &Conn, ids: [u32; 3]| conn.exec_batch("INSERT INTO t (id) VALUES (?)", ids.map(|id| (id,)));
    for opening in ["SET autocommit = 0", "BEGIN"] {
        let conn = pool.acquire().unwrap();
        conn.query_drop(opening).and(batch(&conn, [1, 2, 3])).unwrap();
        assert_eq!(batch(&conn, [4, 5, 1]).unwrap_err().code(), Some(1062));
        assert_eq!(value::<u32>(&conn, "SELECT COUNT(*) FROM t"), 3);
        conn.query_drop("ROLLBACK").unwrap();
        assert_eq!(db.value::<u32>("SELECT COUNT(*) FROM t"), 0);
    }

    let conn = pool.acquire().unwrap();
    conn.query_drop("LOCK TABLES t WRITE").and(batch(&conn, [1, 2, 3])).unwrap();
    assert!(batch(&conn, [4, 5, 1]).is_err());
    assert_eq!(value::<u32>(&conn, "SELECT COUNT(*) FROM t"), 3);
    let mut other = db.admin();
    other.query_drop("SET lock_wait_timeout = 1").unwrap();
    assert!(other.query_drop("DELETE FROM t").is_err(), "the lock is gone");
    drop(conn);
    assert_eq!(db.value::<u32>("SELECT COUNT(*) FROM t"), 3);
}

#[test]
fn nothing_is_sent_after_the_time_has_run_out_or_into_a_closed_socket() {
    let db = Db::new().with_table(1);
    let pool = db.pool(1);
    let conn = pool.acquire().unwrap();
    let mut kind = None;
    let _ = co::timeout(ms(1), || {
        std::thread::sleep(ms(5));
        kind = conn.query_drop(ADD).err().map(|error| error.kind());
    });
    assert_eq!(kind, Some(ErrorKind::QueryTimeout));

    let killed_before_commit: Result<(), Error> = conn.transaction(|conn| {
        conn.query_drop(ADD)?;
        db.kill(&[connection_id(conn)]);
        Ok(co::sleep(ms(100))?)
    });
    assert_eq!(killed_before_commit.unwrap_err().kind(), ErrorKind::ConnectionLost);
    assert_eq!(db.value::<u32>("SELECT n FROM t FOR UPDATE"), 10);
}
