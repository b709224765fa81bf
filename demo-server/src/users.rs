//! Everything that talks to the database.

use std::time::Duration;

use may_swoole::pool::{self, Conn, Row};
use may_swoole::{co, with_conn};

use crate::reply::Failure;

/// The seeded ids run from 1 to this.
pub const LAST_ID: i64 = 10_000;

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
pub fn transfer(conn: &Conn, from: i64, to: i64, amount: i32, mishap: Mishap) -> Result<(), Failure> {
    add_to_balance(conn, from, -i64::from(amount))?;
    if let Some(duration) = mishap.hold {
        co::sleep(duration).map_err(Failure::internal)?;
    }
    match mishap.fail {
        Some(Fail::Error) => Err(Failure::internal("the request asked for an error")),
        Some(Fail::Panic) => panic!("the request asked for a panic"),
        None => add_to_balance(conn, to, amount.into()),
    }
}

fn add_to_balance(conn: &Conn, id: i64, amount: i64) -> Result<(), Failure> {
    conn.exec_drop("UPDATE users SET balance = balance + ? WHERE id = ?", (amount, id))?;
    if amount != 0 && conn.affected_rows() == 0 { Err(Failure::no_such_user()) } else { Ok(()) }
}
