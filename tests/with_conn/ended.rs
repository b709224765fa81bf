//! Once the server has ended a transaction, the rest of it fails with that cause, even if the body ignores errors.

use may_swoole::{
    pool::{self, Conn, Error, ErrorKind, Pool},
    with_conn,
};
use may_swoole_testdb::{Fault, Relay};

use crate::fixture::{DUPLICATE_KEY, Database, NO_NOTES, SERVER, connection_id, fail, note, pool_at};

#[with_conn(pool = pool, transaction)]
fn in_transaction(conn: &Conn, pool: &Pool, body: impl FnOnce(&Conn) -> pool::Result<()>) -> pool::Result<()> {
    body(conn)
}

/// Has `end` end a transaction from a nested scope, and ignores every error. Checks that all later steps fail alike,
/// and that the pool works afterwards. Returns the commit's error.
#[track_caller]
fn swallow(pool: &Pool, end: impl FnOnce(&Conn)) -> Error {
    let mut later = Vec::new();
    let commit = in_transaction(pool, |conn| {
        note(conn, "before")?;
        later.push(in_transaction(pool, |conn| {
            end(conn);
            Ok(())
        }));
        later.push(note(conn, "after"));
        later.push(conn.query_drop("SELECT 1"));
        later.push(in_transaction(pool, |conn| note(conn, "after, nested")));
        Ok(())
    });
    let commit = commit.unwrap_err();
    assert_eq!(commit.kind(), ErrorKind::TransactionEnded, "{commit}");
    assert_eq!(
        later.into_iter().map(|step| step.unwrap_err().to_string()).collect::<Vec<_>>(),
        vec![commit.to_string(); 4]
    );

    let undone = in_transaction(pool, |conn| note(conn, "undone").and_then(|()| fail(conn)));
    assert_eq!(undone.unwrap_err().code(), DUPLICATE_KEY);
    commit
}

#[test]
fn by_a_deadlock() {
    let database = Database::new();
    let error = swallow(&database.pool(1), |conn| assert!(database.deadlock(conn).unwrap_err().is_deadlock()));
    assert!(error.is_deadlock(), "{error}");
    assert_eq!(database.notes(), NO_NOTES);
}

#[test]
fn by_a_lost_connection() {
    let database = Database::new();
    let relay = Relay::to(SERVER.port());
    let error = swallow(&pool_at(&relay.url(&database.url), 1), |conn| {
        relay.inject(Fault::drop_reply("SELECT 'lost'"));
        assert_eq!(conn.query_drop("SELECT 'lost'").unwrap_err().kind(), ErrorKind::ConnectionLost);
    });
    assert!(error.is_unavailable(), "{error}");
    assert_eq!(database.notes(), NO_NOTES);
}

#[test]
fn by_an_implicit_commit() {
    for (sql, code) in
        [("CREATE TABLE other (a INT)", None), ("CREATE TABLE notes (a INT)", Some(1050)), ("BEGIN", None)]
    {
        let database = Database::new();
        let error =
            swallow(&database.pool(1), |conn| assert_eq!(conn.query_drop(sql).err().and_then(|e| e.code()), code));
        assert_eq!(error.code(), code, "{error}");
        assert!(code.is_some() || error.to_string().contains(sql.split(' ').next().unwrap()), "{error}");
        // The server committed this, and no client can take that back.
        assert_eq!(database.notes(), ["before"], "{sql}");
    }
}

#[test]
fn not_by_an_ordinary_error_or_a_temporary_table() {
    let database = Database::new();
    in_transaction(&database.pool(1), |conn| {
        note(conn, "before")?;
        assert_eq!(fail(conn).unwrap_err().code(), DUPLICATE_KEY);
        conn.query_drop("CREATE TEMPORARY TABLE scratch (a INT)")?;
        assert_eq!(database.notes(), NO_NOTES);
        note(conn, "after")
    })
    .unwrap();
    assert_eq!(database.notes(), ["before", "after"]);
}

#[test]
fn a_failed_rollback_discards_the_connection_and_keeps_the_bodys_error() {
    let database = Database::new();
    let relay = Relay::to(SERVER.port());
    let pool = pool_at(&relay.url(&database.url), 1);
    let (mut id, mut gate) = (0, None);
    let result = in_transaction(&pool, |conn| {
        id = connection_id(&pool)?;
        note(conn, "undone")?;
        gate = Some(relay.inject(Fault::drop_reply("ROLLBACK")));
        fail(conn)
    });
    assert_eq!(result.unwrap_err().code(), DUPLICATE_KEY);
    assert!(gate.unwrap().is_triggered());
    assert_ne!(connection_id(&pool).unwrap(), id);
    assert_eq!(database.notes(), NO_NOTES);
}
