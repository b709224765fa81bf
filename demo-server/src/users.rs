//! Everything that talks to the database.

use std::time::Duration;

use may_swoole::http::{BoxError, Error};
use may_swoole::pool::{self, Conn, Row};
use may_swoole::{co, with_conn};

/// The seeded ids run from 1 to this.
pub const LAST_ID: i64 = 10_000;

pub fn no_such_user() -> Error {
    Error::with_status(404, "there is no such user")
}

#[with_conn]
pub fn seed(conn: &Conn) -> pool::Result<()> {
    conn.query_drop(include_str!("seed.sql"))
}

#[with_conn]
pub fn first(conn: &Conn) -> pool::Result<Vec<Row>> {
    conn.query("SELECT * FROM users LIMIT 1")
}

#[with_conn]
pub fn find(conn: &Conn, id: i64) -> pool::Result<Option<Row>> {
    conn.exec_first("SELECT * FROM users WHERE id = ?", (id,))
}

#[with_conn]
pub fn after(conn: &Conn, id: i64) -> pool::Result<Option<Row>> {
    conn.exec_first("SELECT b.* FROM users a JOIN users b ON b.id = a.id + 1 WHERE a.id = ?", (id,))
}

#[with_conn]
pub fn slow_query(conn: &Conn, duration: Duration) -> pool::Result<()> {
    conn.exec_drop("SELECT SLEEP(?)", (duration.as_secs_f64(),))
}

/// What a request can ask to happen half-way through a transfer.
#[derive(Default)]
pub struct Mishap {
    pub hold: Option<Duration>,
    pub fail: Option<Fail>,
}

pub enum Fail {
    Error,
    Panic,
}

#[with_conn(transaction)]
pub fn transfer(conn: &Conn, from: i64, to: i64, amount: i32, mishap: Mishap) -> Result<(), BoxError> {
    add_to_balance(conn, from, -i64::from(amount))?;
    if let Some(duration) = mishap.hold {
        co::sleep(duration)?;
    }
    match mishap.fail {
        Some(Fail::Error) => Err("the request asked for an error".into()),
        Some(Fail::Panic) => panic!("the request asked for a panic"),
        None => add_to_balance(conn, to, amount.into()),
    }
}

fn add_to_balance(conn: &Conn, id: i64, amount: i64) -> Result<(), BoxError> {
    conn.exec_drop("UPDATE users SET balance = balance + ? WHERE id = ?", (amount, id))?;
    if amount != 0 && conn.affected_rows() == 0 { Err(no_such_user().into()) } else { Ok(()) }
}
