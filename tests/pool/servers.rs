//! Servers that are set up or built unusually. The rewriter makes a real server answer as the ones that we lack.

use may_swoole::pool::{Conn, ErrorKind, Pool, Result, Row};
use may_swoole_testdb::{Relay, TestDb};
use mysql::prelude::Queryable;

use crate::{rewriter::Rewriter, support::*, values::sql_modes};

/// A pool that tries `first`, and then the same server through the returned relay.
fn with_second_host(db: &Db, first: &Rewriter) -> (Relay, Pool) {
    let second = Relay::to(db.server.port());
    let (head, database) = first.url.rsplit_once('/').unwrap();
    let pool = patient(&format!("{head},127.0.0.1:{}/{database}", second.port())).build().unwrap();
    (second, pool)
}

fn write(conn: &Conn) -> Result<()> {
    conn.query_drop("UPDATE t SET n = n + 1")
}

#[test]
fn failover_passes_over_a_host_that_says_no_in_its_own_way() {
    let db = Db::new().with_table(1);
    // MariaDB 12 has words for read_only. An unknown command gets 1047, as anything does on a Galera node that is not ready.
    for (text, replacement) in
        [("@@read_only", "'ON'       "), ("@@read_only", "'NO_LOCK'  "), ("\x03DO 0", "\x63DO 0")]
    {
        let first = Rewriter::to(&db);
        first.replace_always(text, replacement);
        let (second, pool) = with_second_host(&db, &first);
        pool.with_conn(write).unwrap();
        drop(second);
        eventually("only the unfit host is left", || {
            pool.with_conn(write).is_err_and(|error| error.kind() == ErrorKind::Unreachable)
        });
    }
    let writable = Rewriter::to(&db);
    writable.replace_always("@@read_only", "'OFF'      ");
    let (second, pool) = with_second_host(&db, &writable);
    drop(second);
    eventually("the first host serves", || pool.with_conn(write).is_ok());

    let failing = Rewriter::to(&db);
    failing.replace_always("\x03UPDATE", "\x63UPDATE");
    let (_second, pool) = with_second_host(&db, &failing);
    eventually("the pool stays with the other host", || (0..4).all(|_| pool.with_conn(write).is_ok()));
}

#[test]
fn a_replica_that_is_full_or_offline_is_skipped_and_a_wrong_password_is_not() {
    let db = Db::alone();
    db.run("CREATE USER lone IDENTIFIED BY 'pw' WITH MAX_USER_CONNECTIONS 1");
    let url = |password| format!("mysql://lone:{password}@127.0.0.1:{}", db.server.port());
    let user = |pool: &Pool| {
        pool.scope().read_only().run(|conn| conn.query_first::<String>("SELECT CURRENT_USER()")).unwrap().unwrap()
    };
    let holder = patient(&url("pw")).max_size(1).build().unwrap();
    let pool = db.builder().replica(url("pw")).max_size(1).build().unwrap();
    assert_eq!(user(&pool), "root@%");
    holder.close(AGES).unwrap();
    eventually("the replica is used once it has room", || user(&pool) == "lone@%");
    pool.close(AGES).unwrap();
    assert_eq!(db.builder().replica(url("wrong")).build().unwrap_err().code(), Some(1045));
    if !db.server.is_mariadb() {
        db.run("SET GLOBAL offline_mode = ON");
        let pool = db.builder().replica(url("pw")).build();
        let served_by = pool.as_ref().map(user).map_err(ToString::to_string);
        db.run("SET GLOBAL offline_mode = OFF");
        assert_eq!(served_by.unwrap(), "root@%");
    }
}

#[test]
fn the_pool_works_under_any_global_mode_and_limit() {
    let db = Db::alone().with_table(1);
    let work = |url: &str| {
        let pool = patient(url).max_size(1).build()?;
        for _ in 0..2 {
            pool.scope().transaction().run(|conn| conn.exec_batch("UPDATE t SET n = n + ?", [[1], [1], [1], [1]]))?;
            pool.with_conn(|conn| conn.query_drop("SET @dirty = 1"))?;
        }
        assert_eq!(pool.stats().opened, 1);
        pool.close(AGES)
    };
    let settings = sql_modes(&db).into_iter().map(|mode| ("sql_mode", format!("'{mode}'")));
    let settings: Vec<_> = settings.chain([("max_prepared_stmt_count", "0".into())]).collect();
    for (name, setting) in &settings {
        let mut admin = db.admin();
        admin.query_drop(format!("SET GLOBAL {name} = {setting}")).unwrap();
        let result = work(&db.url);
        admin.query_drop(format!("SET GLOBAL {name} = DEFAULT")).unwrap();
        result.unwrap_or_else(|error| panic!("{name} = {setting}: {error}"));
    }
    let tidb = Rewriter::to(&db);
    tidb.replace_always("@@max_prepared_stmt_count", "-1                       ");
    work(&tidb.url).unwrap();
    assert_eq!(db.value::<usize>("SELECT n FROM t"), 10 + 8 * (settings.len() + 1));
}

#[test]
fn a_urls_settings_apply_unless_the_builder_sets_them() {
    let db = Db::new();
    let url = format!("jdbc:{}?connection_limit=3&timezone=+08:00&serverVersion=8.0.32&ssl-mode=PREFERRED", db.url);
    assert_eq!([patient(&url), patient(&url).max_size(5)].map(|pool| pool.build().unwrap().stats().max_size), [3, 5]);
    assert_eq!(value::<String>(&patient(&url).build().unwrap().acquire().unwrap(), "SELECT @@time_zone"), "+08:00");
}

/// One test, because starting a server is slow.
#[test]
fn a_server_with_old_habits() {
    let builder = TestDb::builder().binlog().arg("--binlog-format=STATEMENT").tls_v1();
    let server = builder.arg("--loose-query-cache-type=1").arg("--loose-query-cache-size=4M").start();
    server.admin().query_drop(table_sql(2)).unwrap();
    // The transaction tracker would also keep the query cache away.
    let pool = patient(&server.url()).session_tracking(false).max_size(1).build().unwrap();

    // With this flag, the `mysql` crate is what PDO is to the query cache. Each side asks for what the other has read.
    let options = mysql::OptsBuilder::from_opts(mysql::Opts::from_url(&server.url()).unwrap());
    let flag = mysql::consts::CapabilityFlags::CLIENT_LONG_FLAG;
    let mut other = mysql::Conn::new(options.additional_capabilities(flag)).unwrap();
    other.query_drop("SET NAMES utf8mb4").unwrap();
    for round in ["new", "reset"] {
        let conn = pool.acquire().unwrap();
        let [theirs, ours] = ["theirs", "ours"].map(|owner| format!("SELECT id AS {owner}_{round} FROM t"));
        assert_eq!(other.query::<u8, _>(&theirs).unwrap(), [1, 2]);
        assert_eq!([&theirs, &ours].map(|sql| conn.query::<u8>(sql).unwrap()), [[1, 2]; 2]);
        assert_eq!(other.query::<u8, _>(&ours).unwrap(), [1, 2]);
        conn.query_drop("SET @dirty = 1").unwrap();
    }

    let conn = pool.acquire().unwrap();
    conn.exec_batch("INSERT INTO t (n) VALUES (?)", [[0]; 5]).unwrap();
    assert_eq!(conn.query::<Row>("SELECT * FROM t").unwrap().len(), 7);

    #[cfg(feature = "mysql-tls")]
    if server.offers_tls() {
        assert!(crate::login::is_encrypted(&format!("{}?ssl-mode=REQUIRED", server.url())));
        let verified = format!("{}?ssl-mode=VERIFY_CA&ssl-ca={}", server.url(), server.ca_file().display());
        assert!(patient(&verified).build().unwrap_err().to_string().contains("X.509 v3"));
    }
}
