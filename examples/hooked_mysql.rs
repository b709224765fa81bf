//! The blocking `mysql` crate, unmodified, in the generic pool. With hooks on, its waits suspend only the request.
//!
//! `DATABASE_URL=mysql://... cargo run --example hooked_mysql`, then `curl '127.0.0.1:9501/slow?ms=20'`

use may_swoole::{
    co::{self, Hooks},
    http::Server,
    pool::generic::{BoxError, Condition, Conn, Manager, Pool, Settings},
    with_conn,
};
use mysql::{Opts, prelude::Queryable};

/// Opens the `mysql` crate's connections. The pool calls these methods in the background, so each turns the hooks on.
pub struct Mysql(pub Opts);

impl Manager for Mysql {
    type Connection = mysql::Conn;

    fn connect(&self) -> Result<mysql::Conn, BoxError> {
        Ok(co::with_hooks(Hooks::ALL, || mysql::Conn::new(self.0.clone()))?)
    }

    fn check(&self, connection: &mut mysql::Conn) -> Result<(), BoxError> {
        Ok(co::with_hooks(Hooks::ALL, || connection.ping())?)
    }

    // The crate does not say what a borrower has left behind, so each connection is reset.
    fn condition(&self, _: &mut mysql::Conn) -> Condition {
        Condition::Dirty
    }

    fn clean(&self, connection: &mut mysql::Conn) -> Result<(), BoxError> {
        Ok(co::with_hooks(Hooks::ALL, || connection.reset())?)
    }
}

/// Has the database wait for `millis`, and returns that number.
#[with_conn]
pub fn slow(conn: &Conn<Mysql>, millis: u32) -> Result<u32, BoxError> {
    let row = conn.get()?.query_first(format!("SELECT {millis} + SLEEP({millis} / 1000)"))?;
    Ok(row.ok_or("no row")?)
}

fn main() -> Result<(), BoxError> {
    let manager = Mysql(Opts::from_url(&std::env::var("DATABASE_URL")?)?);
    Pool::new(manager, Settings::default().max_size(64))?.set_default()?;
    Server::new("127.0.0.1:9501")
        .hook_flags(Hooks::ALL)
        .on_request(|request, response| Ok(response.json(&slow(request.query().get("ms").unwrap_or("20").parse()?)?)?))
        .start()?;
    Ok(())
}
