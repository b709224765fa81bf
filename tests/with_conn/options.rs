//! `isolation` and `read_only`.

use may_swoole::{
    pool::{self, Conn, ErrorKind, Pool},
    with_conn,
};
use mysql::prelude::Queryable;

use crate::fixture::{Database, NO_NOTES, note};

/// What a transaction's reads show of its level.
#[derive(Debug, PartialEq)]
enum Reads {
    SeeUncommitted,
    SeeNewCommits,
    Repeat,
    Lock,
}

fn probe(conn: &Conn, database: &Database) -> pool::Result<Reads> {
    let count = || conn.query_first::<u32>("SELECT COUNT(*) FROM locks");
    let before = count()?;
    let mut other = database.observer();
    other.query_drop("SET innodb_lock_wait_timeout = 1; BEGIN").unwrap();
    if other.query::<u32, _>("SELECT id FROM locks FOR UPDATE").is_err() {
        return Ok(Reads::Lock);
    }
    other.query_drop("INSERT INTO locks SELECT MAX(id) + 1 FROM locks").unwrap();
    if count()? != before {
        other.query_drop("ROLLBACK").unwrap();
        return Ok(Reads::SeeUncommitted);
    }
    other.query_drop("COMMIT").unwrap();
    Ok(if count()? == before { Reads::Repeat } else { Reads::SeeNewCommits })
}

#[test]
fn each_level_holds_for_its_transaction_alone() {
    let database = Database::new();
    let pool = database.pool(1);
    macro_rules! reads {
        ($($options:tt)*) => {{
            #[with_conn(pool = pool, $($options)*)]
            fn reads(conn: &Conn, pool: &Pool, database: &Database) -> pool::Result<Reads> {
                probe(conn, database)
            }
            reads(&pool, &database).unwrap()
        }};
    }
    assert_eq!(reads!(isolation = read_uncommitted), Reads::SeeUncommitted);
    assert_eq!(reads!(isolation = repeatable_read), Reads::Repeat);
    assert_eq!(reads!(transaction, isolation = read_committed), Reads::SeeNewCommits);
    assert_eq!(reads!(transaction), Reads::Repeat);
    assert_eq!(reads!(isolation = serializable), Reads::Lock);
    assert_eq!(reads!(transaction, read_only), Reads::Repeat);
}

#[test]
fn a_nested_call_cannot_change_the_level() {
    #[with_conn(pool = pool, isolation = serializable)]
    fn strict(conn: &Conn, pool: &Pool) -> pool::Result<()> {
        note(conn, "strict")
    }

    let database = Database::new();
    let pool = database.pool(1);
    assert_eq!(pool.scope().transaction().run(|_| strict(&pool)).unwrap_err().kind(), ErrorKind::Usage);
    pool.scope().isolation(pool::Isolation::Serializable).run(|_| strict(&pool)).unwrap();
    assert_eq!(database.notes(), ["strict"]);
}

#[test]
fn read_only_refuses_writes_and_the_next_call_may_write() {
    #[with_conn(pool = pool, read_only)]
    fn read(conn: &Conn, pool: &Pool, sql: &str) -> pool::Result<()> {
        conn.query_drop(sql)
    }
    #[with_conn(pool = pool, read_only, transaction)]
    fn read_in_transaction(conn: &Conn, pool: &Pool, sql: &str) -> pool::Result<()> {
        conn.query_drop(sql)
    }

    let database = Database::new();
    database.run("CREATE PROCEDURE writes() INSERT INTO notes (note) VALUES ('hidden')");
    let pool = database.pool(1);
    for call in [read, read_in_transaction] {
        call(&pool, "SELECT * FROM notes").unwrap();
        assert_eq!(call(&pool, "INSERT INTO notes () VALUES ()").unwrap_err().kind(), ErrorKind::Usage);
    }
    // In a transaction, the server also refuses writes that the text does not show.
    assert_eq!(read_in_transaction(&pool, "CALL writes()").unwrap_err().code(), Some(1792));
    assert_eq!(database.notes(), NO_NOTES);
    pool.with_conn(|conn| note(conn, "written")).unwrap();
    assert_eq!(database.notes(), ["written"]);
}
