use may_swoole::{
    pool::{Conn, Result},
    with_conn,
};

#[with_conn]
async fn is_async(conn: &Conn) -> Result<()> {
    conn.query_drop("DO 1")
}

#[with_conn]
const fn is_const(conn: &Conn) -> Result<()> {
    conn.query_drop("DO 1")
}

#[with_conn]
fn no_conn(number: u32) -> Result<u32> {
    Ok(number)
}

#[with_conn]
fn two_conns(conn: &Conn, other: &Conn) -> Result<()> {
    conn.query_drop("DO 1").and(other.query_drop("DO 1"))
}

#[with_conn]
fn mutable_conn(conn: &mut Conn) -> Result<()> {
    conn.query_drop("DO 1")
}

#[with_conn]
fn owned_conn(conn: Conn) -> Result<()> {
    conn.query_drop("DO 1")
}

#[with_conn]
fn no_return_type(conn: &Conn) {
    conn.query_drop("DO 1").unwrap();
}

#[with_conn]
struct NoFunction;

trait Store {
    #[with_conn]
    fn no_body(&self, conn: &Conn) -> Result<()>;
}

// Callers add no errors of their own.
fn main() -> Result<()> {
    let _ = (is_async(), NoFunction);
    no_return_type();
    is_const()?;
    no_conn(1)?;
    mutable_conn()?;
    owned_conn()
}
