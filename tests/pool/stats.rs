//! The pool's figures and warnings.

use crate::support::*;

#[test]
fn the_figures_agree_with_the_servers_counters() {
    let db = Db::alone().with_table(100);
    let pool = db.builder().max_size(1).heartbeat(AGES * 10).build().unwrap();
    let (before, user) = (pool.stats(), pool.clone());
    let server_before = ["Com_stmt_execute", "Com_admin_commands"].map(|name| db.counter(name));
    concurrently(50, move |index| {
        for round in 0..20 {
            user.with_conn(|conn| conn.exec_drop("SELECT n FROM t WHERE id = ?", (round + 1,))).unwrap();
        }
        let sql = if index < 7 { "SET @v = ?" } else { "UPDATE t SET n = 0 WHERE id = ?" };
        user.acquire().unwrap().exec_drop(sql, (index,)).unwrap();
    });
    eventually("it is idle", || pool.stats().idle == 1);
    let stats = pool.stats();
    let executed = db.counter("Com_stmt_execute") - server_before[0];
    // A shared read that a stall moved to another connection runs twice, and counts as one query.
    let alone = stats.acquire.count - before.acquire.count - stats.shared_batches;
    assert!(executed >= 1050 && executed <= stats.shared_reads + alone, "{executed} {stats:?}");
    // A borrower that sets a variable gets a reset afterwards, and before unless the one ahead of it did.
    assert!(stats.query.count == 1050 && (8..=14).contains(&stats.resets), "{stats:?}");
    // MariaDB counts a reset as an admin command, and MySQL as well.
    assert_eq!(db.counter("Com_admin_commands") - server_before[1], stats.resets);
    assert_eq!((stats.hold.count, stats.in_use, stats.waiting), (stats.acquire.count, 0, 0));
    assert!(stats.query.p50 <= stats.query.p95 && stats.query.p95 <= stats.query.p99 && !stats.query.mean.is_zero());

    pool.resize(5).unwrap();
    pool.fill().unwrap();
    eventually("the server sees five", || pool.server_stats().unwrap().threads_connected == pool.stats().size as u64);
    let server = pool.server_stats().unwrap();
    assert_eq!((server.max_connections, server.aborted_connects), (1000, db.counter("Aborted_connects")));
    let json = serde_json::to_value(pool.stats()).unwrap();
    assert_eq!((&json["max_size"], &json["size"]), (&5.into(), &5.into()));
    assert!(pool.stats().prometheus().contains(&format!(r#"role="primary"}} {}"#, stats.resets)));
}

#[test]
fn slow_queries_and_an_oversized_pool_are_logged_once_and_without_values() {
    warnings();
    let db = Db::new();
    let pool = db.builder().max_size(987).slow_query_warning(ms(10)).build().unwrap();
    let conn = pool.acquire().unwrap();
    (0..3).for_each(|_| conn.exec_drop("SELECT SLEEP(?) AS sluggish, ?, 'literal'", (0.02, "parameter")).unwrap());
    let log = warnings();
    assert_eq!(log.matches("AS sluggish").count(), 1, "{log}");
    assert!(!log.contains("parameter") && !log.contains("literal"), "{log}");
    assert!(log.contains("max_size is 987, and the server's max_connections is 1000"), "{log}");
}
