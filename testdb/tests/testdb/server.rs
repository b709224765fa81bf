use std::os::unix::fs::PermissionsExt;

use may_swoole_testdb::TestDb;
use mysql::prelude::Queryable;

use crate::{DB, connect};

#[test]
fn only_the_password_lets_anyone_in() {
    let anonymous = DB.url().replace(&format!(":{}", DB.password()), "");
    assert!(matches!(connect(&anonymous), Err(mysql::Error::MySqlError(error)) if error.code == 1045));
    let folder = DB.socket().parent().unwrap().metadata().unwrap();
    assert_eq!(folder.permissions().mode() & 0o777, 0o700);
    assert!(!format!("{:?}", *DB).contains(DB.password()));
}

#[test]
fn options_reach_the_server() {
    let settings = connect(&DB.url()).unwrap().query_first("SELECT @@max_connections, @@ssl_ca").unwrap();
    assert_eq!(settings, Some((123, DB.ca_file().display().to_string())));
}

#[test]
fn each_created_database_is_empty() {
    for _ in 0..2 {
        connect(&DB.create_database()).unwrap().query_drop("CREATE TABLE same_name (n INT)").unwrap();
    }
}

#[test]
fn a_failed_start_names_its_cause() {
    let error = TestDb::builder().server("/no/such/mysqld").try_start().unwrap_err();
    assert!(error.to_string().contains("/no/such/mysqld"), "{error}");
    let error = TestDb::builder().arg("--no-such-option=1").try_start().unwrap_err();
    assert!(error.to_string().contains("no-such-option"), "{error}");
}

#[test]
fn data_survives_a_restart_and_a_failover() {
    let (primary, replica) = (TestDb::builder().binlog().start(), TestDb::start());
    let sum = |db: &TestDb| db.admin().query_first::<i64, _>("SELECT SUM(n) FROM t").unwrap();
    let insert = |db: &TestDb| connect(&db.app_url())?.query_drop("INSERT INTO t VALUES (1)");
    primary.admin().query_drop("CREATE TABLE t (n INT)").unwrap();
    insert(&primary).unwrap();

    primary.restart();
    replica.replicate_from(&primary);
    insert(&primary).unwrap();
    replica.catch_up_with(&primary);
    assert_eq!(sum(&replica), Some(2));
    assert!(matches!(insert(&replica), Err(mysql::Error::MySqlError(error)) if error.code == 1290));

    primary.kill();
    assert!(connect(&primary.url()).is_err());
    replica.promote();
    insert(&replica).unwrap();
    assert_eq!(sum(&replica), Some(3));
}
