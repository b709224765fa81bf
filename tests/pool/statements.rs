//! What a connection can do, and where a pool can be used from.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
};

use may_swoole::{
    co,
    pool::{ErrorKind, FromRow, Pool, Result, Row, RowError, params},
};

use crate::support::*;

#[test]
fn parameters_are_positional_or_named_and_stay_text() {
    let db = Db::new().with_table(3);
    let conn = db.pool(1).acquire().unwrap();
    assert_eq!(conn.exec::<u32>("SELECT n FROM t WHERE id > ? ORDER BY id", (1,)).unwrap(), [20, 30]);
    let named = "SELECT n FROM t WHERE id = :id OR n = :id * 30 ORDER BY id";
    assert_eq!(conn.exec::<u32>(named, params! { "id" => 1 }).unwrap(), [10, 30]);
    let text = "'; DROP TABLE t; -- 山田 😀";
    assert_eq!(conn.exec_first::<String>("SELECT ?", (text,)).unwrap().unwrap(), text);

    let missing = conn.exec_drop(named, params! { "other" => 1 }).unwrap_err();
    assert!(missing.kind() == ErrorKind::Usage && missing.to_string().contains("`id`"), "{missing}");
    let too_few = conn.exec_drop("SELECT ?, ?", (1,)).unwrap_err();
    assert!(too_few.kind() == ErrorKind::Usage && too_few.to_string().contains("takes 2"), "{too_few}");

    conn.exec_drop("INSERT INTO t (n) VALUES (?), (?)", (1, 2)).unwrap();
    assert_eq!((conn.affected_rows(), conn.last_insert_id()), (2, 4));
    let duplicate = conn.query_drop("INSERT INTO t VALUES (1, 0)").unwrap_err();
    assert_eq!(
        (duplicate.kind(), duplicate.code(), duplicate.sql_state()),
        (ErrorKind::Server, Some(1062), Some("23000"))
    );
}

#[test]
fn multi_statements_and_local_files_are_refused() {
    let db = Db::new().with_table(1);
    let conn = db.pool(1).acquire().unwrap();
    assert_eq!(conn.query_drop("SELECT 1; DELETE FROM t").unwrap_err().code(), Some(1064));
    let load = conn.query_drop(format!("LOAD DATA LOCAL INFILE '{}' INTO TABLE t", file!())).unwrap_err();
    assert_eq!(load.kind(), ErrorKind::Server);
    assert_eq!(value::<u32>(&conn, "SELECT COUNT(*) FROM t"), 1);
}

#[test]
fn a_call_gives_each_of_its_result_sets() {
    let db = Db::alone().with_table(3);
    db.run("CREATE PROCEDURE p(x INT) BEGIN SELECT id FROM t WHERE id < x; SELECT 'a', 'b'; SELECT n FROM t; END");
    let conn = db.pool(1).acquire().unwrap();
    let shape = |sets: Vec<Vec<Row>>| sets.iter().map(Vec::len).collect::<Vec<_>>();
    for _ in 0..2 {
        assert_eq!(shape(conn.query_sets("CALL p(1)").unwrap()), [0, 1, 3]);
        assert_eq!(shape(conn.exec_sets("CALL p(?)", (3,)).unwrap()), [2, 1, 3]);
        assert_eq!(conn.exec::<u32>("CALL p(?)", (3,)).unwrap(), [1, 2]);
        assert_eq!(conn.exec_first::<u32>("CALL p(?)", (1,)).unwrap(), None);
        assert_eq!(conn.query_iter("CALL p(3)").unwrap().collect::<Result<Vec<u32>>>().unwrap(), [1, 2]);
    }
}

#[test]
fn packets_over_16_mib_pass_both_ways_and_one_over_the_limit_is_refused() {
    let db = Db::new();
    db.run("CREATE TABLE b (data LONGBLOB, note TEXT)");
    let conn = db.pool(1).acquire().unwrap();
    let blob: Vec<u8> = (0..=250).collect::<Vec<u8>>().repeat(70_000);
    conn.exec_drop("INSERT INTO b VALUES (?, ?)", (&blob, "")).unwrap();
    assert!(conn.exec_first("SELECT * FROM b", ()).unwrap() == Some((blob.clone(), String::new())));
    assert!(conn.query_first("SELECT data FROM b").unwrap() == Some(blob));
    let length: usize = value(&conn, &format!("SELECT LENGTH('{}')", "x".repeat(17 << 20)));
    assert_eq!(length, 17 << 20);

    let error = conn.exec_drop("INSERT INTO b (data) VALUES (?)", (vec![0u8; 65 << 20],)).unwrap_err();
    assert!(error.kind() == ErrorKind::Usage && error.to_string().contains("max_allowed_packet"), "{error}");
    assert_eq!(value::<u32>(&conn, "SELECT COUNT(*) FROM b"), 1);
}

#[test]
fn the_first_row_that_does_not_fit_is_the_error_and_the_connection_goes_on() {
    let db = Db::new().with_table(1000);
    let conn = db.pool(1).acquire().unwrap();
    let id = connection_id(&conn);
    let sql = "SELECT IF(id = 500, NULL, 1) AS early, IF(id = 900, NULL, 1) AS late FROM t ORDER BY id";
    let error = conn.query::<(u8, u8)>(sql).unwrap_err().to_string();
    assert!(error.contains("`early`"), "{error}");
    assert_eq!(connection_id(&conn), id);
}

#[test]
fn a_conversion_that_panics_does_not_cut_its_statement_short() {
    struct Panics;
    impl FromRow for Panics {
        fn from_row(_: Row) -> std::result::Result<Self, RowError> {
            panic!("on purpose")
        }
    }
    let db = Db::alone().with_table(1);
    db.run("CREATE PROCEDURE reads_then_writes() BEGIN SELECT 1; DO SLEEP(0.1); UPDATE t SET n = 7; END");
    let conn = db.pool(1).acquire().unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| conn.query::<Panics>("CALL reads_then_writes()"))).is_err());
    assert_eq!(value::<u32>(&conn, "SELECT n FROM t"), 7);
}

#[test]
fn rows_stream_without_being_collected() {
    let db = Db::new().with_table(1000);
    let pool = db.pool(1);
    let conn = pool.acquire().unwrap();
    // A billion rows: the first arrive only if nothing waits for the last.
    let mut rows = conn.exec_iter::<u32>("SELECT a.id FROM t a, t b, t c", ()).unwrap();
    assert_eq!(rows.by_ref().take(20_000).filter(Result::is_ok).count(), 20_000);
    assert_eq!(conn.query_drop("SELECT 1").unwrap_err().kind(), ErrorKind::Usage);
    drop(rows);
    drop(conn);
    eventually("the abandoned read is stopped", || db.running("t a, t b, t c") == 0);

    let conn = pool.acquire().unwrap();
    conn.transaction(|conn| {
        conn.query_drop("UPDATE t SET n = 0")?;
        conn.query_iter::<u32>("SELECT a.id FROM t a, t b WHERE b.id < 50")?.next().unwrap()?;
        conn.query_drop("UPDATE t SET n = n + 1")
    })
    .unwrap();
    assert_eq!(db.value::<u32>("SELECT SUM(n) FROM t"), 1000);
}

#[test]
fn a_batch_is_applied_whole_or_not_at_all() {
    let db = Db::new().with_table(0);
    let conn = db.pool(1).acquire().unwrap();
    let insert = "INSERT INTO t VALUES (?, ?)";
    conn.exec_batch(insert, (1..=1000).map(|id| (id, id))).unwrap();
    assert_eq!(conn.affected_rows(), 1000);
    let with_duplicate = (2000..2700).chain([5]).chain(3000..3100).map(|id| (id, id));
    assert_eq!(conn.exec_batch(insert, with_duplicate).unwrap_err().code(), Some(1062));
    let with_short_set = [vec![4000, 0], vec![4001, 0], vec![4002, 0], vec![4003]];
    assert_eq!(conn.exec_batch(insert, with_short_set).unwrap_err().kind(), ErrorKind::Usage);
    assert_eq!(db.value::<(u32, u32)>("SELECT COUNT(*), MAX(id) FROM t"), (1000, 1000));

    let renumber = "UPDATE t SET id = ? WHERE id = ?";
    conn.exec_batch(renumber, (1..=500).map(|id| (id + 1000, id))).unwrap();
    assert_eq!(conn.affected_rows(), 500);
    assert_eq!(
        conn.exec_batch(renumber, (501..=900).map(|id| (id + 1000 - id / 700 * 600, id))).unwrap_err().code(),
        Some(1062)
    );
    assert_eq!(db.value::<(u32, u32)>("SELECT MIN(id), MAX(id) FROM t"), (501, 1500));
}

#[test]
fn a_batch_keeps_values_of_mixed_types_apart() {
    use may_swoole::pool::Value::{self, *};
    let db = Db::new();
    db.run("CREATE TABLE m (id INT AUTO_INCREMENT PRIMARY KEY, v VARCHAR(30))");
    let conn = db.pool(1).acquire().unwrap();
    let values = [
        NULL,
        NULL,
        Int(-1),
        UInt(u64::MAX),
        Int(-2),
        Float(0.5),
        Double(0.25),
        NULL,
        Value::from("a"),
        NULL,
        Value::from(""),
    ];
    conn.exec_batch("INSERT INTO m (v) VALUES (?)", values.map(|value| (value,))).unwrap();
    assert_eq!(conn.last_insert_id(), 1);
    let stored: String = db.value("SELECT GROUP_CONCAT(IFNULL(v, 'null') ORDER BY id) FROM m");
    assert_eq!(stored, "null,null,-1,18446744073709551615,-2,0.5,0.25,null,a,null,");
}

#[test]
fn a_prepared_statement_follows_changes_to_its_table() {
    let db = Db::new().with_table(1);
    let conn = db.pool(1).acquire().unwrap();
    let json = || {
        let rows: Vec<Row> = conn.exec("SELECT * FROM t", ()).unwrap();
        serde_json::to_string(&rows).unwrap()
    };
    assert_eq!([json(), json()], [r#"[{"id":1,"n":10}]"#; 2]);
    db.run("ALTER TABLE t MODIFY n VARCHAR(9)");
    assert_eq!(json(), r#"[{"id":1,"n":"10"}]"#);
    db.run("ALTER TABLE t CHANGE n m VARCHAR(9)");
    assert_eq!(json(), r#"[{"id":1,"m":"10"}]"#);
    db.run("ALTER TABLE t ADD x BIGINT DEFAULT 7");
    assert_eq!(json(), r#"[{"id":1,"m":"10","x":7}]"#);
}

#[test]
fn prepared_statements_stay_under_the_servers_limit() {
    let db = Db::alone();
    db.run("SET GLOBAL max_prepared_stmt_count = 100");
    for cache_size in [0, 1, 32] {
        let pool = db.builder().max_size(8).statement_cache_size(cache_size).build().unwrap();
        let user = pool.clone();
        concurrently(8, move |task| {
            for number in (task..5000).step_by(8) {
                let found = user.acquire().unwrap().exec_first(format!("SELECT {number} + ?"), (0,)).unwrap();
                assert_eq!(found.map(|sum: may_swoole::pool::Value| sum.as_sql(true)), Some(number.to_string()));
            }
        });
        assert!(db.counter("Prepared_stmt_count") <= 8 * (cache_size.min(6) as u64 + 1));
        pool.close(AGES).unwrap();
        eventually("its statements are freed", || db.counter("Prepared_stmt_count") == 0);
    }
    db.run("SET GLOBAL max_prepared_stmt_count = DEFAULT");
}

#[test]
fn one_pool_serves_threads_may_coroutines_and_successive_runs() {
    fn work(pool: &Pool) {
        for id in 1..=20 {
            let n = pool.with_conn(|conn| conn.exec_first("SELECT n FROM t WHERE id = ?", (id,))).unwrap();
            assert_eq!(n, Some(id * 10));
        }
        pool.scope().transaction().run(|conn| conn.query_drop("UPDATE t SET n = n + 1 WHERE id = 21")).unwrap();
    }
    let db = Db::new().with_table(21);
    let pool = db.pool(2);
    for _ in 0..2 {
        let pool = pool.clone();
        concurrently(4, move |_| work(&pool));
    }
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| work(&pool)))));
    let in_may = |_| {
        let pool = pool.clone();
        may::go!(may::coroutine::Builder::new().stack_size(0x10000), move || work(&pool)).unwrap()
    };
    (0..4).map(in_may).collect::<Vec<_>>().into_iter().for_each(|handle| handle.join().unwrap());
    assert_eq!(db.value::<u32>("SELECT n FROM t WHERE id = 21"), 210 + 16);
    assert_eq!(pool.stats().closed.dead, 0, "no connection died with its event loop");
}

#[test]
fn queries_suspend_only_their_coroutine() {
    let db = Db::new().with_table(1);
    let pool = db.pool(64);
    let mut admin = db.admin();
    mysql::prelude::Queryable::query_drop(&mut admin, "BEGIN; UPDATE t SET n = 0").unwrap();
    let url = db.url.clone();
    co::run(move || {
        let blocked = |_| {
            let pool = pool.clone();
            co::go(move || pool.with_conn(|conn| conn.query_drop("UPDATE t SET n = n + 1")).unwrap()).unwrap()
        };
        let handles: Vec<_> = (0..64).map(blocked).collect();
        let watcher = patient(&url).build().unwrap().acquire().unwrap();
        let sql = "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO LIKE 'UPDATE%'";
        eventually("all 64 wait at the server at once", || value::<u32>(&watcher, sql) == 64);
        drop(admin);
        handles.into_iter().for_each(|handle| handle.join().unwrap());
    })
    .unwrap();
    assert_eq!(db.value::<u32>("SELECT n FROM t"), 74);
}
