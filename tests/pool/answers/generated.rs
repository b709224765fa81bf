//! Seeded scripts, played by many callers at once. Each caller has rows of its own, so its answers do not depend on
//! the order in which the callers run.

use std::{fmt::Write, sync::Arc};

use fastrand::Rng;
use may_swoole::pool::Pool;
use may_swoole_testdb::{Relay, TestDb};

use super::{
    clean_up,
    play::{Player, parse},
    start_over, url,
};
use crate::support::*;

const CALLERS: usize = 16;
const SCHEMA: &str = "
    CREATE TABLE t (owner INT PRIMARY KEY, n INT NOT NULL, code INT NOT NULL);
    CREATE TABLE watched (owner INT PRIMARY KEY, n INT NOT NULL);
    CREATE TABLE fixed (id INT PRIMARY KEY);
    CREATE TABLE log (id INT AUTO_INCREMENT PRIMARY KEY, mark INT);
    INSERT INTO fixed VALUES (1), (2), (3), (4);
    CREATE VIEW v AS SELECT owner, n * 2 AS twice FROM t;
    CREATE FUNCTION f(x INT) RETURNS INT DETERMINISTIC RETURN x + 1;
    CREATE FUNCTION logs(x INT) RETURNS INT DETERMINISTIC BEGIN INSERT INTO log (mark) VALUES (x); RETURN 1; END;
    CREATE PROCEDURE adds(who INT, amount INT) UPDATE t SET n = n + amount WHERE owner = who;
    CREATE PROCEDURE fails() BEGIN SET @v = 9; SIGNAL SQLSTATE '45000'; END";

/// What another client does between two rounds.
const CHANGES: [&str; 4] = [
    "DO 0",
    "ALTER TABLE t MODIFY code VARCHAR(9) NOT NULL",
    "CREATE TRIGGER g BEFORE UPDATE ON watched FOR EACH ROW SELECT NEW.n INTO @last",
    "DROP FUNCTION f; CREATE FUNCTION f(x INT) RETURNS INT DETERMINISTIC RETURN (@last := x) + 2",
];

/// `ME` stands for the caller, and `NUM` for a small number.
const READS: &[&str] = &[
    "exec SELECT n, code FROM t WHERE owner = ? <- #ME",
    "exec SELECT id FROM fixed WHERE id <= ? ORDER BY id <- #NUM",
    "exec SELECT n DIV (? - 2) FROM t WHERE owner = ? <- #NUM, #ME",
    "query SELECT COUNT(*) / 7 FROM fixed",
];
const OTHERS: &[&str] = &[
    "exec UPDATE t SET n = n + ? WHERE owner = ? <- #NUM, #ME",
    "exec UPDATE t SET code = ? WHERE owner = ? <- 00NUM, #ME",
    "exec UPDATE watched SET n = n + 1 WHERE owner = ? <- #ME",
    "query INSERT INTO log (mark) VALUES (NULL)",
    "query INSERT INTO t VALUES (ME, 0, 0)",
    "query SELECT twice FROM v WHERE owner = ME",
    "query SELECT f(NUM)",
    "query CALL adds(ME, NUM)",
    "query CALL fails()",
    "query SELECT SQL_CALC_FOUND_ROWS id FROM fixed LIMIT 1\nquery SELECT FOUND_ROWS()",
    "exec SELECT id FROM fixed WHERE id <= ? ORDER BY id <- #NUM\nquery SELECT FOUND_ROWS()",
    "query SELECT ROW_COUNT()",
    "query SELECT LAST_INSERT_ID() > 0",
    "query SELECT CAST('x' AS SIGNED) FROM fixed LIMIT 1\nquery SHOW WARNINGS",
    "query SELECT @v, @last, @@autocommit",
    "query SET @v = NUM",
    "query SET div_precision_increment = NUM",
    "query SELECT GET_LOCK(CONNECTION_ID(), 0)",
    "query SELECT RELEASE_ALL_LOCKS()",
    "query SET TRANSACTION READ WRITE",
];
/// These must not be inside a scope, which they would end.
const RAW: &[&str] = &["query BEGIN", "query COMMIT", "query ROLLBACK", "query SET autocommit = 0"];
const FIRSTS: &[&str] = &["query SHOW WARNINGS", "query SELECT FOUND_ROWS(), ROW_COUNT()"];

fn statements(random: &mut Rng, depth: u32, script: &mut String) {
    for place in 0..random.usize(1..5) {
        if depth < 2 && (depth == 0 || place > 0) && random.u8(..4) == 0 {
            script.push_str(if depth == 0 && random.bool() { "begin-rc\n" } else { "begin\n" });
            statements(random, depth + 1, script);
            script.push_str(if random.bool() { "commit\n" } else { "rollback\n" });
        } else {
            let list = if random.u8(..4) == 0 { READS } else { OTHERS };
            writeln!(script, "{}", random.choice(list).unwrap()).unwrap();
        }
    }
}

fn script(seed: usize, round: usize, caller: usize) -> String {
    let id = (seed * CHANGES.len() + round) * CALLERS + caller;
    let (mut random, mut script) = (Rng::with_seed(id as u64), String::new());
    for borrow in 0..4 {
        if borrow % 2 == 0 {
            (0..12).for_each(|_| writeln!(script, "{}", random.choice(READS).unwrap()).unwrap());
            script.push_str("--\n");
        }
        let mark = 1_000_000 + id * 10 + borrow;
        match random.u8(..20) {
            0 => writeln!(script, "lose AS lost{mark}\nquery SELECT n AS lost{mark} FROM t WHERE owner = ME").unwrap(),
            1 => writeln!(script, "lose ({mark})\ndo INSERT INTO log (mark) VALUES ({mark})").unwrap(),
            2 => writeln!(script, "lose ({mark})\ndo SELECT logs({mark})").unwrap(),
            3 | 4 => writeln!(script, "{}", random.choice(FIRSTS).unwrap()).unwrap(),
            5..=7 => {
                (0..6).for_each(|step| writeln!(script, "{}", random.choice([RAW, OTHERS][step % 2]).unwrap()).unwrap())
            }
            _ => statements(&mut random, 0, &mut script),
        }
        script.push_str("--\n");
    }
    let with_numbers = script.lines().map(|line| line.replace("NUM", &random.u8(1..5).to_string()) + "\n");
    with_numbers.collect::<String>().replace("ME", &caller.to_string())
}

/// A read is shared only once it has been fast, which on a busy machine takes a few runs.
fn share_reads(pool: &Pool, server: &TestDb) {
    for read in READS {
        let (before, borrow) = (pool.stats().shared_reads, read.replace("ME", "0").replace("NUM", "1"));
        eventually("the read is shared", || {
            Player::new(server, None).on_pool(pool, parse(&borrow));
            pool.stats().shared_reads > before + 30
        });
    }
}

/// Every caller's answers, round by round.
fn transcripts(db: &Db, grant: &str, seed: usize, is_pooled: bool) -> Vec<Vec<String>> {
    start_over(db);
    let rows = Vec::from_iter((0..CALLERS).map(|caller| format!("({caller}, 0)"))).join(",");
    db.run(format!(
        "USE d; {SCHEMA}; INSERT INTO watched VALUES {rows}; INSERT INTO t SELECT *, 0 FROM watched; {grant}"
    ));
    let (server, relay) = (db.server, Arc::new(Relay::to(db.server.port())));
    let pool = patient(&relay.url(&url(db))).max_size(4).build().unwrap();
    // Until a line has once read a variable after a write, it can see one that an unseen trigger set.
    Player::new(server, None).on_pool(&pool, parse("do DO 1\ndo SELECT @v"));
    let (mut all, mut reads, mut batches) = (Vec::new(), 0, 0);
    for (round, change) in CHANGES.iter().enumerate() {
        db.run(format!("USE d; {change}"));
        if is_pooled {
            share_reads(&pool, server);
        }
        let (before, user, relay, url) = (pool.stats(), pool.clone(), relay.clone(), url(db));
        all.extend(concurrently(CALLERS, move |caller| {
            let mut player = Player::new(server, is_pooled.then_some(&*relay));
            let steps = parse(&script(seed, round, caller));
            if is_pooled {
                player.on_pool(&user, steps)
            } else {
                player.on_plain(&url, steps)
            }
            player.answers
        }));
        reads += pool.stats().shared_reads - before.shared_reads;
        batches += pool.stats().shared_batches - before.shared_batches;
    }
    let stats = pool.stats();
    pool.close(AGES).unwrap();
    assert_eq!(db.value::<u32>("SELECT COUNT(mark) - COUNT(DISTINCT mark) FROM d.log"), 0, "a write ran twice");
    assert!(!is_pooled || (reads > 200 && reads > 2 * batches), "{reads} reads in {batches} batches");
    assert!(!is_pooled || stats.retries > 0);
    all
}

#[test]
fn generated_scripts_of_concurrent_callers_give_a_plain_connections_answers() {
    let db = Db::alone();
    let first_seed = std::env::var("MAY_SWOOLE_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let grants = ["GRANT ALL ON *.* TO u", "GRANT SELECT, INSERT, UPDATE, DELETE, EXECUTE ON d.* TO u"];
    for (grant, seed) in grants.into_iter().zip(first_seed..) {
        let (plain, pooled) = (transcripts(&db, grant, seed, false), transcripts(&db, grant, seed, true));
        for (index, (plain, pooled)) in plain.iter().zip(&pooled).enumerate() {
            if let Some(place) = plain.iter().zip(pooled).position(|(plain, pooled)| plain != pooled) {
                let script = script(seed, index / CALLERS, index % CALLERS);
                let before = &plain[place.saturating_sub(5)..=place];
                panic!("seed {seed}, {grant}: expected {before:#?}\nbut got {}\nin\n{script}", pooled[place]);
            }
            assert_eq!(plain.len(), pooled.len());
        }
    }
    clean_up(&db);
}
