use may_swoole::{
    pool::{Conn, Result},
    with_conn,
};

#[with_conn(transacton)]
fn unknown(conn: &Conn) -> Result<()> {
    conn.query_drop("DO 1")
}

#[with_conn(transaction, read_only, transaction)]
fn repeated(conn: &Conn) -> Result<()> {
    conn.query_drop("DO 1")
}

#[with_conn(isolation = ReadCommitted)]
fn unknown_level(conn: &Conn) -> Result<()> {
    conn.query_drop("DO 1")
}

#[with_conn(retry)]
fn missing_value(conn: &Conn) -> Result<()> {
    conn.query_drop("DO 1")
}

#[with_conn(transaction = true)]
fn needless_value(conn: &Conn) -> Result<()> {
    conn.query_drop("DO 1")
}

#[with_conn(transaction read_only)]
fn missing_comma(conn: &Conn) -> Result<()> {
    conn.query_drop("DO 1")
}

#[with_conn("main", retries = 1)]
fn two_mistakes(conn: &Conn) -> Result<()> {
    conn.query_drop("DO 1")
}

#[with_conn(retry = 2)]
fn changes_its_argument(conn: &Conn, mut cents: i64) -> Result<()> {
    cents -= 1;
    Ok(())
}

// Callers add no errors of their own.
fn main() -> Result<()> {
    unknown()?;
    repeated()?;
    unknown_level()?;
    missing_value()?;
    needless_value()?;
    missing_comma()?;
    two_mistakes()
}
