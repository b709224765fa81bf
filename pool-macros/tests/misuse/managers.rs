use may_swoole::{
    pool::{
        BoxError, Result,
        generic::{Conn, Manager},
    },
    with_conn,
};

struct Plain;

impl Manager for Plain {
    type Connection = String;

    fn connect(&self) -> Result<String, BoxError> {
        Ok(String::new())
    }

    fn check(&self, _: &mut String) -> Result<(), BoxError> {
        Ok(())
    }
}

#[with_conn(transaction)]
fn no_transactions(conn: &Conn<Plain>) -> Result<()> {
    conn.get().map(drop)
}

#[with_conn(read_only)]
fn no_options(conn: &Conn<Plain>) -> Result<()> {
    conn.get().map(drop)
}

#[with_conn]
fn not_a_handle(conn: &String) -> Result<usize> {
    Ok(conn.len())
}

fn main() {}
