//! Each time limit holds for its whole call, and what ran out of time is stopped on the server.

use std::{
    thread,
    time::{Duration, Instant},
};

use may_swoole::{
    co,
    pool::{Conn, ErrorKind, Pool, Result},
};
use may_swoole_testdb::Fault;
use mysql::prelude::Queryable;

use crate::support::*;

const LIMIT: Duration = ms(500);
const ENDLESS: &str = "SELECT a.id FROM t a, t b, t c, t d";

#[track_caller]
fn times_out<T>(call: impl FnOnce() -> T) {
    let started = Instant::now();
    assert!(co::timeout(LIMIT, call).is_err());
    assert_in_time(started, LIMIT);
}

#[test]
fn the_limits_of_the_settings_fire_on_time() {
    let db = Db::new();
    let (relay, builder) = db.relayed();
    let pool = builder.max_size(1).acquire_timeout(LIMIT * 2).query_timeout(LIMIT).build().unwrap();
    let conn = pool.acquire().unwrap();
    let started = Instant::now();
    let waited = thread::scope(|scope| scope.spawn(|| pool.acquire().map(drop)).join().unwrap());
    assert_eq!(waited.unwrap_err().kind(), ErrorKind::AcquireTimeout);
    assert_in_time(started, LIMIT * 2);

    let started = Instant::now();
    assert_eq!(conn.query_drop("SELECT SLEEP(600)").unwrap_err().kind(), ErrorKind::QueryTimeout);
    assert_in_time(started, LIMIT);

    relay.freeze();
    let started = Instant::now();
    assert_eq!(patient(&relay.url(&db.url)).connect_timeout(LIMIT).build().unwrap_err().kind(), ErrorKind::Unreachable);
    assert_in_time(started, LIMIT);
}

#[test]
fn rows_that_keep_coming_end_at_the_limit() {
    let db = Db::new().with_table(1000);
    let conn = db.pool(1).acquire().unwrap();
    times_out(|| conn.query_iter::<u32>(ENDLESS)?.try_for_each(|row| row.map(|_| thread::sleep(ms(5)))));
    eventually("it is stopped", || db.running(ENDLESS) == 0);
}

#[test]
fn a_transaction_ends_at_the_limit_and_is_cleaned_up_afterwards() {
    let db = Db::new().with_table(1000);
    let (relay, builder) = db.relayed();
    let pool = builder.max_size(1).build().unwrap();
    let half_read = |conn: &Conn| conn.query_iter::<u32>(ENDLESS)?.next().unwrap().map(drop);
    let lost_packets = |_: &Conn| {
        relay.freeze();
        Ok(())
    };
    for mishap in [&half_read as &dyn Fn(&Conn) -> Result<()>, &lost_packets] {
        assert_whole(&pool, 1);
        times_out(|| {
            pool.scope().transaction().run(|conn| {
                conn.query_drop("UPDATE t SET n = 0 WHERE id = 1").and_then(|()| mishap(conn))?;
                Result::<()>::Ok(co::sleep(AGES)?)
            })
        });
        relay.resume();
        assert_eq!(db.value::<u32>("SELECT n FROM t WHERE id = 1 FOR UPDATE"), 10);
    }
}

fn until_shared(pool: &Pool, sql: &str) {
    let read = || pool.with_conn(|conn| conn.exec_drop(sql, (1,)));
    eventually("the read is shared", || read().is_ok() && pool.stats().shared_reads > 200);
}

#[test]
fn a_shared_read_that_turns_huge_is_given_up_and_runs_alone() {
    let db = Db::new().with_table(1000);
    let pool = db.pool(2);
    let sql = "SELECT REPEAT('x', 2000) FROM t WHERE id <= ?";
    until_shared(&pool, sql);
    let broken = pool.stats().closed.broken;
    eventually("a huge one is given up", || {
        (0..20).for_each(|_| pool.with_conn(|conn| conn.exec_drop(sql, (1,))).unwrap());
        assert_eq!(pool.with_conn(|conn| conn.exec::<String>(sql, (1000,))).unwrap().len(), 1000);
        pool.stats().closed.broken > broken
    });
}

#[test]
fn a_shared_read_that_stalls_and_then_warns_has_one_limit() {
    let db = Db::new().with_table(1);
    let (relay, builder) = db.relayed();
    let pool = builder.query_timeout(ms(3000)).build().unwrap();
    let sql = "SELECT n DIV (? - 3) FROM t";
    until_shared(&pool, sql);
    let execute_command = [0x17];
    let stall = relay.inject(Fault::hold_reply(execute_command));
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let started = Instant::now();
            (pool.with_conn(|conn| conn.exec_drop(sql, (3,))), started.elapsed())
        });
        stall.wait();
        relay.inject(Fault::hold_reply(execute_command));
        thread::sleep(ms(2500));
        stall.release();
        let (result, took) = reader.join().unwrap();
        assert_eq!(result.unwrap_err().kind(), ErrorKind::QueryTimeout);
        assert!(took < ms(5500), "{took:?}");
    });
}

#[test]
fn statements_that_time_out_on_a_full_server_are_all_stopped() {
    let db = Db::alone().with_table(1);
    let (url, mut blocker) = (db.account_url("ALL"), db.admin());
    let room = db.counter("Threads_connected") + 12;
    blocker.query_drop(format!("SET GLOBAL max_connections = {room}; BEGIN; SELECT * FROM t FOR UPDATE")).unwrap();
    let mut blocker =
        scopeguard::guard(blocker, |mut admin| admin.query_drop("SET GLOBAL max_connections = 1000").unwrap());
    // Connections of earlier tests may have been counted and then closed, which leaves more room than 12.
    let pools = [(); 2].map(|()| patient(&url).max_size(2 * room as usize).query_timeout(LIMIT).build().unwrap());
    for pool in &pools {
        let error = pool.fill().unwrap_err();
        assert_eq!(error.code(), Some(1040), "{error}");
    }
    let (users, size) = (pools.clone(), pools[0].stats().size);
    let kinds = concurrently(size + 1, move |index| {
        users[usize::from(index == size)].with_conn(|conn| conn.query_drop("UPDATE t SET n = 0")).unwrap_err().kind()
    });
    assert!(kinds.iter().all(|kind| *kind == ErrorKind::OutcomeUnknown), "{kinds:?}");
    let sql = "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE INFO LIKE 'UPDATE%'";
    eventually("all are stopped", || blocker.query_first(sql).unwrap() == Some(0));
    blocker.query_drop("COMMIT").unwrap();
    assert_eq!(blocker.query_first("SELECT n FROM t FOR UPDATE").unwrap(), Some(10));
}

#[test]
fn a_pool_that_exactly_fits_its_account_kills_through_an_idle_connection() {
    let db = Db::new().with_table(1);
    let (url, mut blocker) = (db.account_url("ALL"), db.admin());
    db.run(format!("ALTER USER {} WITH MAX_USER_CONNECTIONS 3", db.name()));
    let pool = patient(&url).max_size(3).min_idle(3).query_timeout(LIMIT).build().unwrap();
    blocker.query_drop("BEGIN; SELECT * FROM t FOR UPDATE").unwrap();
    let error = pool.with_conn(|conn| conn.query_drop("UPDATE t SET n = 0")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
    let started = Instant::now();
    eventually("it is stopped", || db.running("SET n = 0") == 0);
    assert!(started.elapsed() < AGES / 2, "it ran until the server's own lock timeout");
}
