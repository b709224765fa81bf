//! Shared reads happen by default, and nobody can tell.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
};

use may_swoole::{
    co,
    pool::{Conn, ErrorKind, Pool, Result, Row},
};
use may_swoole_testdb::{Fault, Pipelining};
use mysql::prelude::Queryable;

use crate::support::*;

const READ: &str = "SELECT n FROM t WHERE id = ?";

fn read(pool: &Pool, sql: &str, id: usize) -> Result<Option<usize>> {
    pool.with_conn(|conn| conn.exec_first(sql, (id,)))
}

fn until_shared(pool: &Pool, sql: &str) {
    let before = pool.stats().shared_reads;
    eventually("the read is shared", || read(pool, sql, 1).is_ok() && pool.stats().shared_reads > before + 50);
}

fn assert_each_gets_its_own_row(pool: &Pool, readers: usize) {
    let pool = pool.clone();
    concurrently(readers, move |reader| {
        for id in (0..20).map(|round| (reader * 7 + round) % 500 + 1) {
            assert_eq!(read(&pool, READ, id).unwrap(), Some(id * 10));
        }
    });
}

#[test]
fn readers_on_several_workers_share_writes_and_get_their_own_rows() {
    let db = Db::new().with_table(500);
    let pool = db.pool(8);
    until_shared(&pool, READ);
    eventually("reads are batched", || {
        thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(|| assert_each_gets_its_own_row(&pool, 200)))));
        pool.stats().shared_reads > 5 * pool.stats().shared_batches
    });
}

#[test]
fn unknown_slow_large_and_connection_bound_reads_run_alone() {
    let db = Db::new().with_table(500);
    let pool = db.pool(2);
    let alone = [
        "SELECT CONNECTION_ID() * ?",
        "SELECT n FROM t WHERE id = ? FOR UPDATE",
        "SELECT SLEEP(0) + ?",
        "SELECT n, REPEAT('x', 200) FROM t WHERE id >= ?",
        "SELECT SUM(a.n ^ b.n ^ c.n) FROM t a, t b, t c WHERE c.id <= 4 * ?",
    ];
    for sql in alone.iter().flat_map(|sql| [sql; 3]) {
        pool.with_conn(|conn| conn.exec_drop(sql, (1,))).unwrap();
    }
    read(&pool, READ, 1).unwrap();
    assert_eq!(pool.stats().shared_reads, 0);
}

#[test]
fn random_sequences_answer_alike_with_sharing_on_and_off() {
    const STATEMENTS: &[&str] = &[
        "SELECT n FROM t WHERE id = ?",
        "SELECT n FROM t WHERE id = ?",
        "SELECT id FROM t WHERE id <= ? ORDER BY id",
        "SELECT id FROM t WHERE id >= ? ORDER BY id LIMIT 3",
        "SELECT id FROM t WHERE id >= ? ORDER BY id LIMIT 2, 3",
        "SELECT n DIV (? - 3) FROM t WHERE id = 1",
        "SELECT (SELECT n FROM t WHERE id < ?)",
        "SELECT SQL_CALC_FOUND_ROWS id FROM t WHERE id > ? ORDER BY id LIMIT 1",
        "SELECT FOUND_ROWS()",
        "SELECT ROW_COUNT()",
        "SELECT LAST_INSERT_ID()",
        "SHOW WARNINGS",
        "SELECT @v",
        "SET @v = ?",
        "SET div_precision_increment = ?",
        "SELECT n / 7 FROM t WHERE id = ?",
        "UPDATE t SET n = n + 1 WHERE id = ?",
        "INSERT INTO t (n) VALUES (?)",
        "BEGIN",
        "ROLLBACK",
    ];
    let transcript = |is_shared, seed| {
        let db = Db::new().with_table(20);
        let pool = db.builder().max_size(1).shared_reads(is_shared).build().unwrap();
        let (mut random, mut lines) = (fastrand::Rng::with_seed(seed), Vec::new());
        for _ in 0..200 {
            let borrow = |conn: &Conn| {
                for _ in 0..random.usize(1..5) {
                    let (sql, number) = (*random.choice(STATEMENTS).unwrap(), random.u32(1..6));
                    let rows: Result<Vec<Row>> = if random.bool() && sql.starts_with("SELECT") && sql.contains('?') {
                        conn.exec(sql, (number,))
                    } else {
                        conn.query(sql.replace('?', &number.to_string()))
                    };
                    let answer = rows.map(|rows| serde_json::to_string(&rows).unwrap());
                    lines.push(format!("{sql} {number}: {answer:?} {}", conn.warnings()));
                }
                lines.push("returned".into());
                Result::<()>::Ok(())
            };
            pool.with_conn(borrow).unwrap();
        }
        (lines, pool.stats().shared_reads)
    };
    let mut shared = 0;
    for seed in 0..3 {
        let (on, off) = (transcript(true, seed), transcript(false, seed));
        if let Some(place) = on.0.iter().zip(&off.0).position(|(on, off)| on != off) {
            panic!("seed {seed}: {:#?}\nbut alone: {}", &on.0[place.saturating_sub(6)..=place], off.0[place]);
        }
        assert_eq!(off.1, 0);
        shared += on.1;
    }
    assert!(shared > 0);
}

#[test]
fn reads_of_other_tables_do_not_wait_for_a_locked_one() {
    const LOCKED: &str = "SELECT n FROM locked WHERE id = ?";
    let db = Db::new().with_table(500);
    db.run("CREATE TABLE locked AS SELECT * FROM t WHERE id < 5");
    let pool = db.pool(64);
    until_shared(&pool, LOCKED);
    until_shared(&pool, READ);
    let mut locker = db.admin();
    locker.query_drop("LOCK TABLES locked WRITE").unwrap();
    let (locker, unfinished) = (std::sync::Mutex::new(Some(locker)), AtomicUsize::new(90));
    concurrently(100, move |reader| {
        if reader % 10 == 0 {
            return assert_eq!(read(&pool, LOCKED, 2).unwrap(), Some(20));
        }
        (1..20).for_each(|id| assert_eq!(read(&pool, READ, id).unwrap(), Some(id * 10)));
        // The lock goes only when every other reader is done.
        if unfinished.fetch_sub(1, SeqCst) == 1 {
            locker.lock().unwrap().take();
        }
    });
}

#[test]
fn a_stalled_shared_read_times_out_or_is_cancelled_and_is_stopped_on_the_server() {
    for is_cancelled in [false, true] {
        let db = Db::new().with_table(1);
        let pool = db.builder().query_timeout(if is_cancelled { AGES } else { ms(1000) }).build().unwrap();
        until_shared(&pool, READ);
        let mut locker = db.admin();
        locker.query_drop("LOCK TABLES t WRITE").unwrap();
        let result = co::run(move || {
            let reader = co::go(move || read(&pool, READ, 1)).unwrap();
            if is_cancelled {
                co::sleep(ms(200)).unwrap();
                assert!(co::cancel(reader.id()));
            }
            let result = reader.join().unwrap();
            co::sleep(ms(100)).unwrap();
            result
        });
        let expected = if is_cancelled { ErrorKind::Canceled } else { ErrorKind::QueryTimeout };
        assert_eq!(result.unwrap().unwrap_err().kind(), expected);
        eventually("it is stopped", || db.running("WHERE id") == 0);
    }
}

#[test]
fn a_plain_thread_that_gives_up_on_a_shared_read_leaves_the_pool_whole() {
    let db = Db::new().with_table(1);
    let pool = db.pool(1);
    for _ in 0..3 {
        until_shared(&pool, READ);
        let mut locker = db.admin();
        locker.query_drop("LOCK TABLES t WRITE").unwrap();
        assert_eq!(co::timeout(ms(100), || read(&pool, READ, 1)).unwrap_err().kind(), co::ErrorKind::TimedOut);
        eventually("it is stopped", || db.running("WHERE id") == 0);
    }
    assert_whole(&pool, 1);
}

#[test]
fn a_batch_whose_connection_dies_is_answered_all_the_same() {
    let db = Db::new().with_table(500);
    let (relay, builder) = db.relayed();
    let pool = builder.build().unwrap();
    until_shared(&pool, READ);
    let execute_command = [0x17];
    let gate = relay.inject(Fault::drop_reply(execute_command).after_bytes(100));
    assert_each_gets_its_own_row(&pool, 100);
    assert!(gate.is_triggered());
}

#[test]
fn behind_a_proxy_that_cannot_pipeline_the_pool_falls_back_unaided() {
    for proxy in [Pipelining::FirstCommandOnly, Pipelining::CloseOnSecondCommand] {
        for is_there_from_the_start in [true, false] {
            let db = Db::new().with_table(500);
            let (relay, builder) = db.relayed();
            if is_there_from_the_start {
                relay.set_pipelining(proxy);
            }
            let pool = builder.max_size(8).statement_cache_size(1).build().unwrap();
            if !is_there_from_the_start {
                until_shared(&pool, READ);
                relay.set_pipelining(proxy);
                pool.retire();
            }
            assert_each_gets_its_own_row(&pool, 200);
            for sql in ["INSERT INTO t (n) VALUES (1)", "SET @v = 1", "DELETE FROM t WHERE id > 500"].repeat(2) {
                pool.scope().transaction().run(|conn| conn.transaction(|conn| conn.exec_drop(sql, ()))).unwrap();
            }
            assert_whole(&pool, 8);
        }
    }
}

#[test]
fn one_hiccup_at_connect_does_not_end_sharing() {
    let db = Db::new().with_table(1);
    let (relay, builder) = db.relayed();
    let pool = builder.max_size(1).build().unwrap();
    until_shared(&pool, READ);
    let hiccup = relay.inject(Fault::drop_reply("SET NAMES"));
    pool.retire();
    until_shared(&pool, READ);
    assert!(hiccup.is_triggered() && pool.stats().opened == 2);
}

#[test]
fn a_distant_server_gets_many_batches_at_once() {
    let db = Db::new().with_table(500);
    let (relay, builder) = db.relayed();
    relay.delay_replies(ms(40));
    let pool = builder.max_size(20).build().unwrap();
    pool.fill().unwrap();
    eventually("the read is shared", || read(&pool, READ, 1).is_ok() && pool.stats().shared_reads > 3);
    eventually("six batches are in flight", || {
        let pool = pool.clone();
        let in_flight = concurrently(12, move |reader| {
            co::sleep(ms(3 * reader as u64)).unwrap();
            let stats = pool.stats();
            read(&pool, READ, 1).unwrap();
            stats.holders.iter().map(|holder| holder.count).sum::<usize>()
        });
        in_flight.into_iter().max() >= Some(6)
    });
}
