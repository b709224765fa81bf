//! Concurrent transfers through HAProxy, under seeded faults. For the long form set `FAULT_RUN_SECONDS`, and
//! `FAULT_RUN_SEED` for another schedule.

use std::{
    collections::HashSet,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use may_swoole::{
    co,
    pool::{Conn, ErrorKind, Pool, Result},
};
use may_swoole_testdb::{Fault, Relay};
use mysql::prelude::Queryable;

use crate::{
    haproxy::{HaProxy, with_port},
    support::*,
};

const ACCOUNTS: u32 = 20;
const LIMIT: Duration = ms(400);

#[derive(Default)]
struct Run {
    is_over: AtomicBool,
    next_id: AtomicU64,
    acknowledged: Mutex<HashSet<u64>>,
    unknown: Mutex<HashSet<u64>>,
    failures: AtomicU64,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

fn transfer(conn: &Conn, id: u64, (from, to): (u32, u32), panics: bool) -> Result<()> {
    conn.exec_drop("UPDATE t SET n = n - 1 WHERE id = ?", (from,))?;
    conn.transaction(|conn| conn.query_drop(format!("INSERT INTO journal VALUES ({id}, {from}, {to})")))?;
    if panics {
        resume_unwind(Box::new("asked to fail"));
    }
    conn.exec_drop("UPDATE t SET n = n + 1 WHERE id = ?", (to,))
}

fn client(pool: &Pool, run: &Run, mut random: fastrand::Rng) {
    while !run.is_over.load(SeqCst) {
        let (id, started) = (run.next_id.fetch_add(1, SeqCst), Instant::now());
        let (accounts, panics) = ((random.u32(1..=ACCOUNTS), random.u32(1..=ACCOUNTS)), random.u8(..20) == 0);
        let attempt = || pool.scope().run_with_retry(1, |conn| transfer(conn, id, accounts, panics));
        match catch_unwind(AssertUnwindSafe(attempt)) {
            Ok(Ok(())) => _ = run.acknowledged.lock().unwrap().insert(id),
            Ok(Err(error)) if error.kind() == ErrorKind::OutcomeUnknown => _ = run.unknown.lock().unwrap().insert(id),
            Ok(Err(_)) => {
                run.failures.fetch_add(1, SeqCst);
                let _ = co::sleep(ms(5));
            }
            Err(_) => assert!(panics),
        }
        if let Ok(total) = pool.with_conn(|conn| conn.exec_first("SELECT SUM(n) FROM t WHERE id > ?", (0,))) {
            assert_eq!(total, Some(5 * ACCOUNTS * (ACCOUNTS + 1)), "a reader saw half a transfer");
        }
        // Some twenty waits, each with its limit. Without limits, a reply that is held for good would end the test.
        assert!(started.elapsed() < LIMIT * 20 + AGES / 4);
    }
}

fn worker(pool: Pool, run: Arc<Run>, seed: u64) {
    co::run(move || {
        let mut random = fastrand::Rng::with_seed(seed);
        let start = |_| {
            let (pool, run, random) = (pool.clone(), run.clone(), random.fork());
            co::go(move || client(&pool, &run, random)).unwrap()
        };
        let clients: Vec<_> = (0..8).map(start).collect();
        while !run.is_over.load(SeqCst) {
            co::sleep(ms(random.u64(5..60))).unwrap();
            co::cancel(clients[random.usize(..clients.len())].id());
        }
        clients.into_iter().for_each(|client| client.join().unwrap());
    })
    .unwrap();
}

fn strike(db: &Db, relay: &Relay, random: &mut fastrand::Rng) {
    let pattern = *random.choice(&["COMMIT AND", "SET autocommit", "INSERT INTO journal", "ROLLBACK", "\x17"]).unwrap();
    match random.u8(..10) {
        0..4 => drop(relay.inject(Fault::drop_reply(pattern))),
        4..6 => drop(relay.inject(Fault::hold_reply(pattern))),
        6 => relay.cut_all(),
        7 => {
            relay.freeze();
            thread::sleep(ms(random.u64(50..600)));
            relay.resume();
        }
        _ => {
            let mut admin = db.server.admin();
            let sql = format!("SELECT ID FROM information_schema.PROCESSLIST WHERE DB = '{}'", db.name());
            if let Some(id) = random.choice(admin.query::<u64, _>(sql).unwrap()) {
                let _ = admin.query_drop(format!("KILL {} {id}", if random.bool() { "QUERY" } else { "CONNECTION" }));
            }
        }
    }
}

#[test]
fn money_is_conserved_and_each_acknowledged_transfer_is_applied_once() {
    let (seconds, seed) = (setting("FAULT_RUN_SECONDS", 6), setting("FAULT_RUN_SEED", 1));
    let db = Db::alone().with_table(ACCOUNTS);
    db.run(
        "CREATE TABLE journal (id BIGINT, debited INT, credited INT); SET GLOBAL innodb_flush_log_at_trx_commit = 1",
    );
    let relay = Relay::to(db.server.port());
    let proxy = HaProxy::to(&[relay.port()]);
    let builder = patient(&with_port(&db.url, proxy.port)).max_size(8).min_idle(8).connect_timeout(LIMIT * 10);
    let pool = builder.acquire_timeout(LIMIT).query_timeout(LIMIT).cleanup_timeout(LIMIT * 3).build_lazy().unwrap();
    let run = Arc::new(Run::default());
    let workers = [1, 2].map(|worker_seed| {
        let (pool, run) = (pool.clone(), run.clone());
        thread::spawn(move || worker(pool, run, seed * 10 + worker_seed))
    });

    let mut random = fastrand::Rng::with_seed(seed);
    for round in 1..=seconds * 8 {
        thread::sleep(ms(80));
        if round % 80 == 24 {
            db.server.restart();
        }
        strike(&db, &relay, &mut random);
    }
    let count = |ids: &Mutex<HashSet<u64>>| ids.lock().unwrap().len();
    eventually("each outcome has occurred", || {
        count(&run.acknowledged) > 50
            && (count(&run.unknown) > 0 || relay.inject(Fault::drop_reply("COMMIT AND")).is_triggered())
    });
    run.is_over.store(true, SeqCst);
    workers.into_iter().for_each(|worker| worker.join().unwrap());
    eventually("the pool has refilled", || pool.stats().idle == 8);
    pool.close(AGES).unwrap();

    let journal: Vec<u64> = db.admin().query("SELECT id FROM journal FOR UPDATE").unwrap();
    let applied: HashSet<u64> = journal.iter().copied().collect();
    let (acknowledged, unknown) = (run.acknowledged.lock().unwrap(), run.unknown.lock().unwrap());
    println!("{} acknowledged, {} unknown, {:?} failed", acknowledged.len(), unknown.len(), run.failures);
    assert_eq!(applied.len(), journal.len(), "a transfer was applied twice");
    assert!(acknowledged.is_subset(&applied), "an acknowledged transfer was lost");
    assert!(applied.difference(&acknowledged).all(|id| unknown.contains(id)), "a failed transfer was applied");
    let wrong_balances = "SELECT COUNT(*) FROM t WHERE n <> id * 10 - (SELECT COUNT(*) FROM journal WHERE debited = t.id) \
                          + (SELECT COUNT(*) FROM journal WHERE credited = t.id)";
    assert_eq!(db.value::<u32>(wrong_balances), 0);
}
