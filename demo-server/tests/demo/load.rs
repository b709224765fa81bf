use std::time::{Duration, Instant};

use crate::demo::{DB, Demo, ENGINES, eventually, select, user_json};

#[test]
fn one_worker_runs_64_slow_queries_side_by_side() {
    let url = DB.create_database();
    for engine in ENGINES {
        // A busy machine can only make it slower, so one fast burst on a new pool is proof.
        eventually(|| {
            let demo = Demo::on(&url, engine, &["--workers=1", "--acquire-timeout-ms=90000"]);
            let start = Instant::now();
            let clients: Vec<_> = (0..64).map(|_| demo.send("GET /slow?ms=200")).collect();
            clients.into_iter().for_each(|mut client| assert_eq!(client.receive().0, 200));
            (Duration::from_millis(200)..Duration::from_millis(600)).contains(&start.elapsed())
        });
    }
}

#[test]
fn a_thousand_transfers_with_errors_and_panics_lose_no_money_and_no_connection() {
    for engine in ENGINES {
        let url = DB.create_database();
        let demo = Demo::on(&url, engine, &["--pool-size=16", "--acquire-timeout-ms=90000"]);
        let outcomes = [("", 200), ("&fail=error", 500), ("&fail=panic", 500)].into_iter().cycle();
        let transfers = (0..1000).zip(outcomes).map(|(n, (fail, status))| {
            let (from, to) = (1 + n % 50, 51 + n % 47);
            (demo.send(&format!("POST /transfer?from={from}&to={to}&amount=3&hold_ms=1{fail}")), status)
        });
        for (mut client, status) in transfers.collect::<Vec<_>>() {
            assert_eq!(client.receive().0, status);
        }

        let sums = select::<(i64, i64)>(&url, "SELECT SUM(balance), SUM(IF(id > 50, balance - 1000, 0)) FROM users");
        assert_eq!(sums, (10_000_000, 334 * 3));
        let open = "SELECT COUNT(*) FROM information_schema.innodb_trx JOIN information_schema.processlist \
                    ON id = trx_mysql_thread_id WHERE db = DATABASE()";
        // The server refreshes this table only after it has gone unread for 0.1 s.
        eventually(|| select::<i64>(&url, "SELECT SLEEP(0.15)") == 0 && select::<i64>(&url, open) == 0);
        eventually(|| demo.pool("in_use") == 0);
        assert_eq!(demo.ask("GET /users/100"), (200, user_json(100, 1000)));
        let _holders: Vec<_> = (0..16).map(|_| demo.send("GET /slow?ms=20000")).collect();
        eventually(|| demo.pool("in_use") == 16);
    }
}

#[test]
fn every_reader_gets_its_own_row() {
    for demo in ENGINES.map(Demo::start) {
        let mut clients: Vec<_> = (0..200).map(|_| demo.connect()).collect();
        let mut first_ids = (0..25).map(|round| 1 + round * 200).cycle();
        // Reads are shared only once they have been seen to be fast, which on a busy machine takes longer.
        eventually(|| {
            for first_id in first_ids.by_ref().take(25) {
                for (id, client) in (first_id..).zip(&mut clients) {
                    client.send(&format!("GET /users/{id}"), "");
                }
                for (id, client) in (first_id..).zip(&mut clients) {
                    assert_eq!(client.receive(), (200, user_json(id, 1000)));
                }
            }
            demo.pool("shared_reads") > demo.pool("shared_batches")
        });
    }
}
