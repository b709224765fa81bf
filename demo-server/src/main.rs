//! A small service on may_swoole: users and transfers in MySQL, with metrics and a live dashboard.

mod cache;
mod engine;
mod failures;
mod options;
mod reply;
mod routes;
mod users;

use std::env;
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use may_swoole::pool::Pool;
use may_swoole::server::{self, Supervisor};
use may_swoole_testdb::TestDb;

use options::Options;

/// What the supervisor tells each server that it starts.
const ADDRESS: &str = "DEMO_SERVER_ADDRESS";
const PRIVATE_DATABASE: &str = "DEMO_SERVER_PRIVATE_DATABASE";

fn main() -> ExitCode {
    let options = Options::parse();
    match if server::is_supervised() { serve(&options).map(|()| 0) } else { supervise(&options) } {
        Ok(code) => code.into(),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Most programs just call `server::supervise()`. This one has a private database that must outlast its reloads.
fn supervise(options: &Options) -> Result<u8> {
    // may_minihttp would share a port that is in use, so try it here, before anything slow.
    let listener =
        TcpListener::bind(&options.listen).with_context(|| format!("cannot listen on {}", options.listen))?;
    let mut supervisor = Supervisor::new().env(ADDRESS, listener.local_addr()?.to_string());
    let database;
    if options.database_url().is_none() {
        println!("Starting a private MariaDB, which is removed at exit.");
        database = TestDb::builder().arg("--innodb-flush-log-at-trx-commit=0").try_start()?;
        supervisor = supervisor.env(PRIVATE_DATABASE, database.url());
    }
    drop(listener);
    Ok(supervisor.run()?)
}

fn serve(options: &Options) -> Result<()> {
    options.engine.prepare(options.workers());
    let url = options.database_url().map_or_else(|| env::var(PRIVATE_DATABASE), |url| Ok(url.to_owned()))?;
    let pool = connect(&url, options)?;
    pool.set_default()?;
    options.redis_url().map(cache::connect).transpose()?;
    if options.seed || options.database_url().is_none() {
        users::seed().context("cannot create the table `users`")?;
    }

    let address = env::var(ADDRESS)?.parse()?;
    options.engine.serve(address, options.workers(), options.hooks(), move || {
        // Our own server would say so itself, but may_minihttp does not.
        server::report_ready();
        greet(address);
    })?;
    Ok(pool.close(Duration::from_secs(5))?)
}

fn connect(url: &str, options: &Options) -> Result<Pool> {
    let mut builder = Pool::builder(url).max_size(options.pool_size.get());
    if let Some(milliseconds) = options.acquire_timeout_ms {
        builder = builder.acquire_timeout(Duration::from_millis(milliseconds));
    }
    if let Some(milliseconds) = options.query_timeout_ms {
        builder = builder.query_timeout(Duration::from_millis(milliseconds));
    }
    Ok(builder.build()?)
}

fn greet(address: SocketAddr) {
    println!(
        "Listening on http://{address}
Try:
  curl {address}/
  curl {address}/users/7
  curl -X POST '{address}/transfer?from=7&to=8&amount=25'
  curl {address}/stats
Watch the pool at http://{address}/dashboard
Reload with `kill -USR1 {}`, and stop with Ctrl-C.",
        std::os::unix::process::parent_id()
    );
}
