//! Whatever one borrower leaves, the next sees what a new connection would.

use may_swoole::pool::{Conn, Pool, Result, Row};
use may_swoole_testdb::Fault;

use crate::{rewriter::Rewriter, support::*};

/// Each is what one borrower does. A leading `!` marks a statement that is meant to fail.
const WAYS: &[&[&str]] = &[
    &["BEGIN", "INSERT INTO t (n) VALUES (1)"],
    &["START TRANSACTION READ ONLY"],
    &["XA START XID", "INSERT INTO t (n) VALUES (1)"],
    &["SET autocommit = 0", "INSERT INTO t (n) VALUES (1)"],
    &["SET autocommit = 0"],
    &["SET completion_type = CHAIN", "BEGIN", "COMMIT"],
    &["SET @v = 1"],
    &["SET NAMES latin1"],
    &["/*!40101 SET NAMES latin1 */"],
    &["SET time_zone = '+05:00'"],
    &["SET sql_mode = 'ANSI', foreign_key_checks = 0"],
    &["SET insert_id = 77, timestamp = 1000"],
    &["SET SESSION TRANSACTION READ ONLY"],
    &["SET TRANSACTION READ ONLY"],
    &["CREATE TEMPORARY TABLE t (other INT)"],
    &["PREPARE named FROM 'SELECT 1'"],
    &["LOCK TABLES t WRITE"],
    &["FLUSH TABLES t FOR EXPORT"],
    &["FLUSH TABLES WITH READ LOCK"],
    &["HANDLER t OPEN"],
    &[
        "SET session_track_state_change = OFF, session_track_system_variables = '', session_track_transaction_info = OFF",
        "SET @v = 1",
    ],
    &["USE mysql"],
    &["SET ROLE tester"],
    &["SELECT @v := 1"],
    &["SELECT 1 INTO @v"],
    &["DO @v := 1"],
    &["UPDATE t SET n = (@v := n)"],
    &["GET DIAGNOSTICS @v = NUMBER"],
    &["SELECT GET_LOCK('named', 0)"],
    &["SELECT LAST_INSERT_ID(7)"],
    &["INSERT INTO log (note) VALUES ('x')"],
    &["SELECT 1 / 0, CAST('x' AS SIGNED) FROM t"],
    &["SELECT SQL_CALC_FOUND_ROWS * FROM t LIMIT 1"],
    &["SELECT * FROM t"],
    &["!SELECT missing FROM t"],
    &["CALL assigns()"],
    &["!CALL sets_then_fails()"],
    &["SELECT quietly_sets()"],
    &["SELECT * FROM locking_view"],
    &["INSERT INTO watched VALUES (1)"],
];

const MARIADB_WAYS: &[&[&str]] = &[&["SELECT NEXTVAL(s)"], &["INSERT INTO log (note) VALUES ('x') RETURNING id"]];

fn has_roles(db: &Db) -> bool {
    !db.value::<String>("SELECT VERSION()").starts_with("5.")
}

fn prepare(db: &Db) {
    db.run(
        "CREATE TABLE log (id INT AUTO_INCREMENT PRIMARY KEY, note TEXT); CREATE TABLE watched (x INT);
         CREATE TRIGGER watcher BEFORE INSERT ON watched FOR EACH ROW DO @v := 1;
         CREATE PROCEDURE assigns() BEGIN SET @v = 1; SELECT 1; END;
         CREATE PROCEDURE sets_then_fails() BEGIN SET @v = 1; SIGNAL SQLSTATE '45000'; END;
         CREATE FUNCTION quietly_sets() RETURNS INT DETERMINISTIC RETURN (@v := 1);
         CREATE FUNCTION takes_lock() RETURNS INT DETERMINISTIC RETURN GET_LOCK('named', 0);
         CREATE VIEW locking_view AS SELECT takes_lock() AS taken",
    );
    if db.server.is_mariadb() {
        db.run("CREATE SEQUENCE s");
    }
    if has_roles(db) {
        let account: String = value(&db.pool(1).acquire().unwrap(), "SELECT CURRENT_USER()");
        db.run(format!("CREATE ROLE IF NOT EXISTS tester; GRANT tester TO '{}'", account.replace('@', "'@'")));
    }
}

/// Everything that a borrower could find, each answer or error as text. `first` runs before the rest.
fn look_around(conn: &Conn, first: &str) -> Vec<String> {
    let probes = [
        first,
        "SELECT LAST_INSERT_ID(), @v, DATABASE(), IS_FREE_LOCK('named'), UNIX_TIMESTAMP() > 2000",
        "SELECT @@autocommit, @@character_set_client, @@collation_connection, @@time_zone, @@sql_mode, \
         @@foreign_key_checks, @@insert_id, @@completion_type, @@session_track_state_change, @from_init",
        "SELECT LASTVAL(s)",
        "SELECT CURRENT_ROLE()",
        "UPDATE log SET note = note WHERE id < 0",
        "SELECT * FROM t",
        "EXECUTE named",
        "HANDLER t READ FIRST",
        "SET TRANSACTION READ WRITE",
    ];
    let answer = |sql| match conn.query::<Row>(sql) {
        Ok(rows) => serde_json::to_string(&rows).unwrap(),
        Err(error) => error.to_string(),
    };
    probes.map(answer).into()
}

#[test]
fn the_next_borrower_sees_what_a_new_connection_would() {
    let db = Db::alone().with_table(3);
    prepare(&db);
    let build = || db.builder().max_size(1).init("SET time_zone = '+01:00', @from_init = 'kept'").build().unwrap();
    let firsts = ["SHOW WARNINGS", "SELECT FOUND_ROWS(), ROW_COUNT()", "UPDATE log SET note = '' WHERE id < 0"];
    let fresh = firsts.map(|first| look_around(&build().acquire().unwrap(), first));
    assert_eq!(fresh[0][0], "[]");
    assert!(fresh[0][2].contains("+01:00") && fresh[0][2].contains("kept"), "{fresh:?}");

    let pool = build();
    let ways = WAYS.iter().chain(MARIADB_WAYS.iter().filter(|_| db.server.is_mariadb()));
    let ways = ways.filter(|way| !way[0].contains("ROLE") || has_roles(&db));
    for (way, is_prepared) in ways.flat_map(|way| [(way, false), (way, true)]) {
        for (first, fresh) in firsts.iter().zip(&fresh) {
            let conn = pool.acquire().unwrap();
            for step in *way {
                // The last round's XA transaction may live on until the server has closed its connection.
                let sql = &step.trim_start_matches('!').replace("XID", &format!("'{}'", pool.stats().opened));
                let mut result = if is_prepared { conn.exec_drop(sql, ()) } else { conn.query_drop(sql) };
                if result.as_ref().is_err_and(|error| error.code() == Some(1295)) {
                    result = conn.query_drop(sql);
                }
                assert_eq!(result.is_err(), step.starts_with('!'), "{step}: {result:?}");
            }
            drop(conn);
            assert_eq!(look_around(&pool.acquire().unwrap(), first), *fresh, "after {way:?}, prepared: {is_prepared}");
        }
    }
    assert!(pool.stats().opened <= 7, "only XA costs the connection: {:?}", pool.stats());
}

#[test]
fn a_reset_brings_back_the_default_role() {
    let db = Db::alone();
    let account = value::<String>(&db.pool(1).acquire().unwrap(), "SELECT CURRENT_USER()").replace('@', "'@'");
    let to = if db.server.is_mariadb() { "FOR" } else { "TO" };
    for name in ["plain role", "café"].into_iter().filter(|_| has_roles(&db)) {
        db.run(format!("CREATE ROLE `{name}`; GRANT `{name}` TO '{account}'"));
        db.run(format!("SET DEFAULT ROLE `{name}` {to} '{account}'"));
        let pool = db.pool(1);
        pool.acquire().unwrap().query_drop("SET ROLE NONE").unwrap();
        let role: String = value(&pool.acquire().unwrap(), "SELECT CURRENT_ROLE()");
        assert!(role.contains(name), "{role}");
        assert_eq!(pool.stats().opened, 1);
    }
}

#[test]
fn clean_borrows_cost_no_ping_no_reset_and_one_prepare() {
    let db = Db::alone().with_table(3);
    db.run(
        "CREATE TABLE audit (id INT); CREATE VIEW v AS SELECT * FROM t;
         CREATE TRIGGER audits AFTER UPDATE ON t FOR EACH ROW INSERT INTO audit VALUES (NEW.id)",
    );
    let pool = db.builder().max_size(1).heartbeat(AGES * 10).build().unwrap();
    let mut admin = db.admin();
    let mut counters = || {
        // Pings and resets both count as admin commands.
        let sql = "SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_admin_commands', 'Com_stmt_prepare', 'Connections')";
        mysql::prelude::Queryable::query_map(&mut admin, sql, |(_, count): (String, u64)| count).unwrap()
    };
    let mut cost_of = |borrow: &dyn Fn(&Conn) -> Result<()>| {
        let before = counters();
        (0..1000).for_each(|_| borrow(&pool.acquire().unwrap()).unwrap());
        counters().iter().zip(before).map(|(after, before)| after - before).collect::<Vec<_>>()
    };
    assert_eq!(cost_of(&|conn| conn.exec_drop("SELECT n FROM v WHERE id = ?", (1,))), [0, 1, 0]);
    assert_eq!(cost_of(&|conn| conn.exec_drop("INSERT INTO t (n) VALUES (?)", (1,))), [0, 1, 0]);
    let update = |conn: &Conn| conn.exec_drop("UPDATE t SET n = n + 1 WHERE id = ?", (1,));
    assert_eq!(cost_of(&|conn| conn.transaction(update)), [0, 1, 0]);
    assert_eq!(pool.stats().resets, 0);
    assert!(cost_of(&|conn| conn.query_drop("SET @v = 1"))[0] >= 999, "the counter does see resets");
}

#[test]
fn a_trigger_that_is_added_later_is_noticed() {
    let db = Db::alone().with_table(1);
    let pool = db.pool(2);
    let leaks = |pool: &Pool| {
        pool.acquire().unwrap().query_drop("UPDATE t SET n = n + 1").unwrap();
        let held = [pool.acquire().unwrap(), pool.acquire().unwrap()];
        held.iter().any(|conn| value::<bool>(conn, "SELECT @v IS NOT NULL"))
    };
    let trigger = "CREATE TRIGGER watcher BEFORE UPDATE ON t FOR EACH ROW BEGIN DO @v := 1; END";
    let (other, always_reset) = (db.pool(2), db.builder().max_size(2).always_reset(true).build().unwrap());
    pool.acquire().unwrap().query_drop(trigger).unwrap();
    assert!(!leaks(&pool), "through the pool itself: at once");
    assert!(!leaks(&always_reset));
    eventually("another pool finds it in upkeep", || !leaks(&other) && other.stats().closed.retired > 0);
    assert!(!leaks(&other));
}

#[test]
fn a_server_without_trackers_is_always_reset() {
    let db = Db::new().with_table(1);
    let proxy = Rewriter::to(&db);
    proxy.replace_once("SET session_track_state_change", "SET session_track_unknown_here");
    let pool = patient(&proxy.url).max_size(1).build().unwrap();
    (0..5).for_each(|_| pool.with_conn(|conn| conn.query_drop("SELECT n FROM t")).unwrap());
    drop(pool.acquire());
    assert_eq!((pool.stats().resets, pool.stats().shared_reads), (5, 0));
}

#[test]
fn the_trackers_can_be_left_alone() {
    let db = Db::new();
    let (relay, builder) = db.relayed();
    let gate = relay.inject(Fault::drop_reply("session_track"));
    let pool = builder.max_size(1).session_tracking(false).build().unwrap();
    pool.acquire().unwrap().query_drop("SET time_zone = '+05:00'").unwrap();
    assert_eq!(value::<String>(&pool.acquire().unwrap(), "SELECT @@time_zone"), "SYSTEM");
    assert!(!gate.is_triggered() && pool.stats().opened == 1);
}

#[test]
fn a_reset_session_has_the_variables_and_grants_of_a_new_login() {
    let db = Db::new().with_table(1);
    let url = db.account_url("ALL");
    db.run("ALTER DATABASE CHARACTER SET latin1 COLLATE latin1_german1_ci");
    if db.server.is_mariadb() {
        db.run(format!("ALTER USER {} WITH MAX_STATEMENT_TIME 70.5", db.name()));
    }
    let pool = patient(&url).max_size(1).build().unwrap();
    let variables = || {
        let mut all = pool.acquire().unwrap().query::<(String, Option<String>)>("SHOW SESSION VARIABLES").unwrap();
        all.retain(|(name, _)| {
            !["timestamp", "rand_seed", "statement_id", "gtid"].iter().any(|own| name.contains(own))
        });
        all
    };
    let at_login = variables();
    for resets in 1..=2 {
        assert_eq!(pool.acquire().unwrap().query_drop("INSERT INTO t VALUES (1, 0)").unwrap_err().code(), Some(1062));
        let differing: Vec<_> = variables().into_iter().filter(|variable| !at_login.contains(variable)).collect();
        assert_eq!((differing, pool.stats().resets, pool.stats().opened), (vec![], resets, 1));
        assert_eq!(value::<u32>(&pool.acquire().unwrap(), "SELECT n FROM t"), 10);
    }
}

#[test]
fn the_query_cache_gives_no_reply_with_outdated_columns() {
    let db = Db::alone();
    db.run("CREATE TABLE q (a INT, b INT); INSERT INTO q VALUES (10, 20)");
    // MySQL 8 has no query cache.
    let has_cache = db.server.is_mariadb();
    let set_cache = |mode| {
        has_cache.then(|| db.run(format!("SET GLOBAL query_cache_size = 1048576, GLOBAL query_cache_type = {mode}")))
    };
    set_cache("ON");
    let read = |conn: &Conn| conn.exec::<(u64, u64)>("SELECT a, b FROM q", ()).unwrap();
    let answers = [(true, "BIGINT"), (false, "SMALLINT")].map(|(is_tracked, new_type)| {
        let [x, y] = [(); 2].map(|()| db.builder().session_tracking(is_tracked).build().unwrap().acquire().unwrap());
        let before = [read(&x), read(&x)];
        db.run(format!("ALTER TABLE q MODIFY a {new_type}"));
        // Another client fills the cache.
        mysql::prelude::Queryable::exec_drop(&mut db.admin(), "SELECT a, b FROM q", ()).unwrap();
        [before, [read(&y), read(&x)]].concat()
    });
    let hits = has_cache.then(|| db.counter("Qcache_hits"));
    set_cache("OFF");
    assert_eq!(answers.concat(), [[(10, 20)]; 8]);
    assert_ne!(hits, Some(0));
}

#[test]
fn init_connect_and_the_lack_of_a_database_survive_a_dirty_borrower() {
    let db = Db::alone();
    db.run("SET GLOBAL init_connect = 'SET @from_server = 1'");
    let pool = patient(&db.server.app_url()).max_size(1).build().unwrap();
    pool.acquire().unwrap().query_drop("SET @from_server = 2").unwrap();
    assert_eq!(value::<Option<u32>>(&pool.acquire().unwrap(), "SELECT @from_server"), Some(1));
    db.run("SET GLOBAL init_connect = ''");

    let pool = patient(db.url.strip_suffix(db.name()).unwrap()).max_size(1).build().unwrap();
    pool.acquire().unwrap().query_drop("USE mysql").unwrap();
    assert_eq!(value::<Option<String>>(&pool.acquire().unwrap(), "SELECT DATABASE()"), None);
}

#[test]
fn prepared_statements_follow_the_borrowers_database_and_sql_mode() {
    let (db, other) = (Db::new().with_table(0), Db::new().with_table(0));
    let pool = db.pool(1);
    let conn = pool.acquire().unwrap();
    let (insert, pipes) = ("INSERT INTO t (n) VALUES (?)", "SELECT CAST('a' || 'b' AS CHAR)");
    conn.exec_drop(insert, (1,)).unwrap();
    conn.query_drop(format!("USE {}", other.name())).unwrap();
    conn.exec_drop(insert, (2,)).unwrap();
    assert_eq!(conn.exec::<String>(pipes, ()).unwrap(), ["0"]);
    conn.query_drop("SET sql_mode = 'PIPES_AS_CONCAT'").unwrap();
    assert_eq!(conn.exec::<String>(pipes, ()).unwrap(), ["ab"]);
    drop(conn);
    pool.acquire().unwrap().exec_drop(insert, (4,)).unwrap();
    assert_eq!([&db, &other].map(|db| db.value::<u32>("SELECT SUM(n) FROM t")), [5, 2]);
}

#[test]
fn a_view_whose_definition_is_hidden_counts_as_dirty_and_is_reported() {
    warnings();
    let db = Db::alone().with_table(1);
    db.run(format!(
        "CREATE VIEW opaque AS SELECT n FROM t; CREATE USER reader; GRANT SELECT ON {}.* TO reader",
        db.name()
    ));
    let pool =
        patient(&format!("mysql://reader@127.0.0.1:{}/{}", db.server.port(), db.name())).max_size(1).build().unwrap();
    ["SELECT n FROM opaque", "SELECT n FROM t", "DO 1"]
        .iter()
        .for_each(|sql| pool.acquire().unwrap().query_drop(sql).unwrap());
    assert_eq!(pool.stats().resets, 1);
    assert!(warnings().contains(r#"["opaque"] are slowed"#), "{}", warnings());
}
