//! The default pool. It is set once for the process, so one test covers both states.
#![deny(clippy::pedantic)]

use may_swoole::{
    pool::{self, Conn, ErrorKind},
    with_conn,
};

use crate::fixture::{Database, connection_id};

#[with_conn]
fn id_on_default(conn: &Conn) -> pool::Result<Option<u64>> {
    conn.query_first("SELECT CONNECTION_ID()")
}

#[test]
fn having_none_is_a_clear_error_until_one_is_set() {
    let error = id_on_default().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains("set_default"), "{error}");

    let pool = Database::new().pool(1);
    pool.set_default().unwrap();
    // Named or not, it is the same pool, so the calls share its one connection.
    let (named, unnamed) = pool.with_conn(|_| Ok::<_, pool::Error>((connection_id(&pool)?, id_on_default()?))).unwrap();
    assert_eq!(Some(named), unnamed);
}
