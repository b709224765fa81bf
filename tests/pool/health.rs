//! Dead, old and stuck connections, and outages.

use std::time::Instant;

use may_swoole::{co, pool::ErrorKind};
use may_swoole_testdb::Fault;

use crate::support::*;

const INSERT: &str = "INSERT INTO t (n) VALUES (1)";

#[test]
fn killed_connections_are_never_lent() {
    let db = Db::new().with_table(0);
    let pool = db.pool(3);
    let ids = [(); 3].map(|()| pool.acquire().unwrap()).map(|conn| connection_id(&conn));
    eventually("all are idle", || pool.stats().idle == 3);
    db.kill(&ids);
    pool.with_conn(|conn| conn.query_drop(INSERT)).unwrap();
    assert_eq!((db.value::<u32>("SELECT COUNT(*) FROM t"), pool.stats().closed.dead), (1, 3));
}

#[test]
fn a_connection_that_dies_while_held_is_replaced_unless_it_had_state() {
    let db = Db::new().with_table(0);
    let conn = db.pool(1).acquire().unwrap();
    let die_in_a_pause = || {
        db.kill(&[connection_id(&conn)]);
        co::sleep(ms(100)).unwrap();
    };
    die_in_a_pause();
    conn.query_drop(INSERT).unwrap();
    conn.query_drop("SET @v = 1").unwrap();
    die_in_a_pause();
    for sql in [INSERT, "SELECT @v"] {
        assert_eq!(conn.query_drop(sql).unwrap_err().kind(), ErrorKind::ConnectionLost);
    }
    assert_eq!(db.value::<u32>("SELECT COUNT(*) FROM t"), 1);
}

#[test]
fn the_heartbeat_keeps_within_the_servers_wait_timeout() {
    let db = Db::new().with_table(0);
    let (relay, builder) = db.relayed();
    let pool = builder.max_size(2).min_idle(2).init("SET wait_timeout = 1").build().unwrap();
    let ping = relay.inject(Fault::hold_reply([1, 0, 0, 0, 0x0e]));
    ping.wait();
    ping.release();
    co::sleep(ms(3000)).unwrap();
    pool.with_conn(|conn| conn.query_drop(INSERT)).unwrap();
    assert_eq!(db.value::<u32>("SELECT COUNT(*) FROM t"), 1);
}

#[test]
fn idle_connections_go_down_to_the_minimum_and_old_ones_are_replaced() {
    let db = Db::new();
    let pool = db.builder().max_size(5).min_idle(2).idle_timeout(ms(300)).heartbeat(ms(50)).build().unwrap();
    pool.fill().unwrap();
    eventually("it has shrunk", || pool.stats().size == 2 && pool.stats().closed.idle >= 3);

    let pool = db.builder().max_size(1).min_idle(1).max_lifetime(ms(300)).build().unwrap();
    eventually("it was replaced twice", || pool.stats().closed.lifetime >= 2 && pool.stats().size == 1);
    let conn = pool.acquire().unwrap();
    let id = connection_id(&conn);
    co::sleep(ms(500)).unwrap();
    assert_eq!(connection_id(&conn), id, "never while it is borrowed");
}

#[test]
fn one_connection_stuck_in_its_rollback_holds_up_nobody() {
    let db = Db::new().with_table(1);
    let (relay, builder) = db.relayed();
    let pool = builder.max_size(4).cleanup_timeout(ms(1500)).build().unwrap();
    pool.fill().unwrap();
    let stuck = relay.inject(Fault::hold_reply("ROLLBACK"));
    pool.acquire().unwrap().query_drop("BEGIN").unwrap();
    stuck.wait();
    assert_whole(&pool, 3);
    assert_whole(&pool, 4);
    assert!(pool.stats().closed.broken >= 1);
}

#[test]
fn under_silent_packet_loss_calls_end_and_afterwards_the_pool_refills() {
    let db = Db::new();
    let (relay, builder) = db.relayed();
    let limits = builder.acquire_timeout(ms(500)).query_timeout(ms(500)).cleanup_timeout(ms(2000));
    let pool = limits.max_size(3).min_idle(3).build().unwrap();
    relay.freeze();
    let user = pool.clone();
    let kinds = concurrently(10, move |_| {
        let started = Instant::now();
        let error = user.with_conn(|conn| conn.query_drop("SELECT 1")).unwrap_err();
        assert_in_time(started, ms(500));
        error.kind()
    });
    assert!(kinds.contains(&ErrorKind::QueryTimeout) && kinds.contains(&ErrorKind::AcquireTimeout), "{kinds:?}");
    eventually("a handshake hangs", || relay.accepted() > 3 && pool.stats().size == 0);
    assert_eq!(pool.acquire().unwrap_err().kind(), ErrorKind::AcquireTimeout);
    relay.resume();
    eventually("it has refilled", || pool.stats().idle == 3);
}

#[test]
fn while_the_server_is_down_calls_fail_fast_and_connects_back_off() {
    let db = Db::alone().with_table(0);
    let pool = db.builder().min_idle(2).build().unwrap();
    db.server.kill();
    let started = Instant::now();
    for _ in 0..500 {
        let error = pool.with_conn(|conn| conn.query_drop("SELECT 1")).unwrap_err();
        assert!(error.kind() == ErrorKind::Unreachable && error.to_string().contains("cannot connect"), "{error}");
    }
    assert!(pool.stats().connect_failures <= 3 + started.elapsed().as_millis() as u64 / 20);
    db.server.restart();
    eventually("it has refilled", || pool.stats().idle == 2);
    pool.with_conn(|conn| conn.query_drop(INSERT)).unwrap();
}

#[test]
fn a_server_that_takes_no_more_connections_leaves_waiters_the_open_ones() {
    let db = Db::new();
    let password = db.server.password();
    db.run(format!("CREATE USER limited IDENTIFIED BY '{password}' WITH MAX_USER_CONNECTIONS 1"));
    let pool = patient(&format!("mysql://limited:{password}@127.0.0.1:{}", db.server.port())).build().unwrap();
    let held = pool.acquire().unwrap();
    let waiter = pool.clone();
    let waiter = std::thread::spawn(move || waiter.acquire().map(drop));
    eventually("a connect has failed", || pool.stats().connect_failures > 0);
    let error = format!("{pool:?}");
    assert!(error.contains("last connect failure") && error.contains("1226"), "{error}");
    drop(held);
    waiter.join().unwrap().unwrap();
}
