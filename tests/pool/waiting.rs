//! Waiting for a connection: order, limits, deadlocks, growth and shutdown.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Instant,
};

use may_swoole::{
    co,
    pool::{Conn, Error, ErrorKind, Pool, Result},
};

use crate::support::*;

#[test]
fn five_thousand_timeouts_leave_the_pool_working() {
    let db = Db::new();
    let pool = db.builder().max_size(1).acquire_timeout(ms(200)).build().unwrap();
    let (held, line) = (pool.acquire().unwrap(), line!());
    let waiter = pool.clone();
    let errors = concurrently(5000, move |_| waiter.acquire().unwrap_err());
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::AcquireTimeout && error.is_unavailable()));
    let message = errors[0].to_string();
    assert!(message.contains("1 of 1 in use") && message.contains(&format!("waiting.rs:{line} holds 1")), "{message}");
    drop(held);
    eventually("the connection is back", || pool.stats().idle == 1);
    assert_eq!(value::<u32>(&pool.acquire().unwrap(), "SELECT 1"), 1);
    assert_eq!((pool.stats().acquire_timeouts, pool.stats().waiting), (5000, 0));
}

#[test]
fn waiters_are_served_in_order_despite_a_tight_loop() {
    let db = Db::new();
    let (pool, order) = (db.pool(1), Arc::new(Mutex::new(Vec::new())));
    let served = order.clone();
    co::run(move || {
        let held = pool.acquire().unwrap();
        for index in 0..20 {
            let (pool, served) = (pool.clone(), served.clone());
            co::go(move || {
                let conn = pool.acquire().unwrap();
                served.lock().unwrap().push(index);
                conn.query_drop("SELECT 1").unwrap();
            })
            .unwrap()
            .detach();
        }
        drop(held);
        for _ in 0..20 {
            let _conn = pool.acquire().unwrap();
            served.lock().unwrap().push(99);
        }
    })
    .unwrap();
    assert_eq!(order.lock().unwrap()[..20], (0..20).collect::<Vec<_>>());
}

#[test]
fn waiters_past_the_cap_are_refused_at_once() {
    let db = Db::new();
    let pool = db.builder().max_size(1).max_waiters(3).build().unwrap();
    let results =
        concurrently(6, move |_| pool.acquire().and_then(|conn| conn.query_drop("SELECT 1")).err().map(|e| e.kind()));
    assert_eq!(results, [None, None, None, None, Some(ErrorKind::Overloaded), Some(ErrorKind::Overloaded)]);
}

#[test]
fn a_connection_is_held_for_the_call_and_not_for_the_coroutine() {
    let db = Db::new();
    let (pool, done) = (db.pool(2), AtomicUsize::new(0));
    concurrently(20, move |_| {
        pool.scope().transaction().run(|conn| conn.query_drop("SELECT 1")).unwrap();
        done.fetch_add(1, SeqCst);
        eventually("all 20 have had their turn while alive", || done.load(SeqCst) == 20);
    });
}

#[test]
fn long_holds_and_lasting_waits_are_logged_with_the_holding_line() {
    warnings();
    let db = Db::new();
    let pool = db.builder().max_size(1).hold_warning(ms(100)).build().unwrap();
    let (held, line) = (pool.acquire().unwrap(), line!());
    let waiter = std::thread::spawn(move || drop(pool.acquire().unwrap()));
    eventually("a hold warning", || warnings().contains(&format!("waiting.rs:{line} has been held")));
    eventually("a wait warning", || warnings().contains(&format!("1 waiting; tests/pool/waiting.rs:{line} holds")));
    assert_eq!(warnings().matches(&format!("waiting.rs:{line} has been held")).count(), 1);
    drop(held);
    waiter.join().unwrap();
}

#[test]
fn an_acquire_that_can_never_succeed_fails_and_names_both_lines() {
    let db = Db::new();
    let pool = db.pool(1);
    let (held, first) = (pool.acquire().unwrap(), line!());
    let (error, second) = (pool.acquire().unwrap_err(), line!());
    assert_eq!(error.kind(), ErrorKind::WouldDeadlock);
    assert!([first, second].iter().all(|line| error.to_string().contains(&format!("waiting.rs:{line}"))), "{error}");
    drop(held);

    let error = co::run(move || {
        (0..3).for_each(|_| pool.with_conn(|conn| conn.query_drop("SELECT 1")).unwrap());
        let _held = pool.acquire().unwrap();
        let child = pool.clone();
        co::go(move || child.with_conn(|conn| conn.query_drop("SELECT 1"))).unwrap().join().unwrap()
    });
    assert_eq!(error.unwrap().unwrap_err().kind(), ErrorKind::WouldDeadlock, "a parent that joins its child");
}

#[test]
fn of_two_holders_that_each_want_a_second_connection_one_fails_and_one_goes_on() {
    let db = Db::new();
    let pool = db.pool(2);
    let mut results = concurrently(2, move |_| {
        let _first = pool.acquire().unwrap();
        eventually("both hold one", || pool.stats().in_use == 2);
        pool.acquire().is_ok()
    });
    results.sort();
    assert_eq!(results, [false, true]);
}

#[test]
fn waiters_get_new_connections_when_all_come_back_broken() {
    let db = Db::new();
    let pool = db.pool(5);
    let borrower = pool.clone();
    concurrently(10, move |_| {
        let conn = borrower.acquire().unwrap();
        let id = connection_id(&conn);
        assert!(conn.query_drop(format!("KILL {id}")).and_then(|()| conn.query_drop("DO 1")).is_err());
    });
    assert_whole(&pool, 5);
    assert!(pool.stats().closed.broken >= 10);
}

#[test]
fn a_burst_is_served_by_the_open_connections_and_costs_one_more() {
    let db = Db::new();
    let (may_connect, password) = (co::Channel::new(100), db.server.password().to_owned());
    let gate = may_connect.clone();
    (0..5).for_each(|_| may_connect.push(()).unwrap());
    let pool = db.builder().min_idle(5).max_size(50).credentials(move || {
        gate.pop()?;
        Ok(("root".into(), password.clone()))
    });
    let pool = pool.build().unwrap();
    let (borrower, started) = (pool.clone(), Instant::now());
    concurrently(50, move |_| borrower.acquire().unwrap().query_drop("DO SLEEP(0.002)").unwrap());
    // On a machine so busy that the burst lasts, each tick of the pool may rightly start one more connect.
    let allowance = started.elapsed().as_millis().saturating_sub(150) as usize / 100;
    assert_eq!(pool.stats().size, 5);
    (0..50).for_each(|_| may_connect.push(()).unwrap());
    eventually("the one connect has ended", || pool.stats().size > 5);
    co::sleep(ms(300)).unwrap();
    assert!(pool.stats().size <= 6 + allowance, "{:?}", pool.stats());
}

#[test]
fn resizing_and_filling_take_effect() {
    let db = Db::new();
    let pool = db.pool(4);
    pool.fill().unwrap();
    assert_eq!(pool.stats().size, 4);
    let held = [(); 3].map(|()| pool.acquire().unwrap());
    pool.resize(2).unwrap();
    drop(held);
    eventually("it has shrunk", || pool.stats().size == 2);
    pool.resize(6).unwrap();
    assert_whole(&pool, 6);
    assert_eq!(pool.resize(0).unwrap_err().kind(), ErrorKind::Config);
}

#[test]
fn closing_fails_waiters_and_names_who_still_holds() {
    let db = Db::new();
    let pool = db.pool(1);
    let (held, line) = (pool.acquire().unwrap(), line!());
    let waiter = pool.clone();
    let waiter = std::thread::spawn(move || waiter.acquire().map(drop));
    eventually("it waits", || pool.stats().waiting == 1);
    let error = pool.close(ms(100)).unwrap_err();
    assert!(error.to_string().contains(&format!("waiting.rs:{line}")), "{error}");
    assert_eq!(waiter.join().unwrap().unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(value::<u32>(&held, "SELECT 1"), 1);
    drop(held);
    pool.close(AGES).unwrap();
    assert_eq!(pool.with_conn(|conn| conn.query_drop("SELECT 1")).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn panics_and_errors_in_transactions_cost_no_place_and_no_money() {
    fn transfer(conn: &Conn, index: usize) -> Result<()> {
        let (from, to) = (index % 9 + 1, index % 9 + 2);
        conn.exec_drop("UPDATE t SET n = n - 1 WHERE id = ?", (from,))?;
        assert!(!std::thread::panicking(), "another coroutine's panic shows");
        match index % 3 {
            0 => conn.exec_drop("UPDATE t SET n = n + 1 WHERE id = ?", (to,)),
            1 => conn.query_drop("SELECT missing"),
            _ => std::panic::resume_unwind(Box::new("asked to fail")),
        }
    }
    let db = Db::new().with_table(10);
    let pool: Pool = db.pool(2);
    let user = pool.clone();
    let committed = concurrently(300, move |index| {
        let attempt = || user.scope().transaction().run(|conn| transfer(conn, index));
        matches!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)), Ok(Ok::<(), Error>(())))
    });
    assert_eq!(committed.iter().filter(|is_committed| **is_committed).count(), 100);
    assert_eq!(db.value::<u32>("SELECT SUM(n) FROM t"), 550);
    assert_whole(&pool, 2);
}
