//! A small service on may_swoole: users and transfers in MySQL, with metrics and a live dashboard.

mod cache;
mod engine;
mod failures;
mod options;
mod reply;
mod routes;
mod users;

use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use may_swoole::pool::Pool;
use may_swoole_testdb::TestDb;

use options::Options;

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    // may_minihttp would share a port that is in use, so try it here, before anything slow.
    let listener =
        TcpListener::bind(&options.listen).with_context(|| format!("cannot listen on {}", options.listen))?;
    options.engine.prepare(options.workers());

    let (url, private_database) = match options.database_url() {
        Some(url) => (url.to_owned(), None),
        None => {
            println!("Starting a private MariaDB, which is removed at exit.");
            let database = TestDb::builder().arg("--innodb-flush-log-at-trx-commit=0").try_start()?;
            (database.url(), Some(database))
        }
    };
    let pool = connect(&url, options)?;
    pool.set_default()?;
    options.redis_url().map(cache::connect).transpose()?;
    if options.seed || private_database.is_some() {
        users::seed().context("cannot create the table `users`")?;
    }

    let address = listener.local_addr()?;
    drop(listener);
    options.engine.serve(address, options.workers(), move || greet(address))?;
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
Stop with Ctrl-C."
    );
}
