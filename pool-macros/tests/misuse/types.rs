use may_swoole::{
    pool::{Conn, Result},
    with_conn,
};

#[with_conn]
fn wrong_type_in_body(conn: &Conn) -> Result<u32> {
    conn.query_drop("DO 1")?;
    Ok("one")
}

#[with_conn(pool = url)]
fn no_pool(conn: &Conn, url: String) -> Result<()> {
    conn.query_drop("DO 1")
}

#[with_conn(retry = "3")]
fn no_count(conn: &Conn) -> Result<()> {
    conn.query_drop("DO 1")
}

struct Unrelated;

#[with_conn]
fn error_without_from(_conn: &Conn) -> Result<(), Unrelated> {
    Ok(())
}

#[with_conn]
fn own_type(_conn: &Conn) -> Unrelated {
    Unrelated
}

#[with_conn]
fn not_a_row(conn: &Conn) -> Result<Vec<Unrelated>> {
    conn.query("SELECT 1")
}

#[with_conn(retry = 1)]
fn moves_in_a_retry(conn: &Conn, name: String) -> Result<()> {
    conn.exec_drop("DO ?", (name,))
}

#[with_conn]
fn half_written(conn: &Conn) -> Result<()> {
    conn.
}

fn main() {}
