//! Runs one query under load at several pool sizes, and names the smallest size past which little is gained.

mod parameter;
mod trial;

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use may_swoole::pool::Pool;

use parameter::Parameter;
use trial::Trial;

/// A size is enough when it reaches this share of the best throughput.
const ENOUGH: f64 = 0.9;

/// Runs one query under load at several pool sizes, and names the smallest size past which little is gained.
///
/// It keeps the database as busy as it can, so aim it at a copy rather than at production.
#[derive(Parser)]
#[command(name = "pool-sizer", version)]
struct Options {
    /// The statement, with a ? for each --param
    query: String,
    /// Such as mysql://user:password@host:3306/database
    #[arg(long, value_name = "URL", env = "DATABASE_URL", hide_env_values = true)]
    database_url: String,
    /// A value for the next ?. A range such as 1..10000 gives a random number each time, ends included
    #[arg(long = "param", value_name = "VALUE", allow_hyphen_values = true)]
    parameters: Vec<Parameter>,
    /// The pool sizes to try
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "1,2,4,8,16,32,64,128")]
    sizes: Vec<NonZeroUsize>,
    /// How many callers run the query at once, without pause
    #[arg(long, value_name = "N", default_value = "256")]
    clients: NonZeroUsize,
    /// How long each size is measured
    #[arg(long, default_value = "3", value_parser = parse_seconds)]
    seconds: Duration,
    /// Let the query change data. It runs many thousands of times, and each change is committed
    #[arg(long)]
    allow_writes: bool,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse()?;
    ensure!((0.1..=3600.0).contains(&seconds), "it must be from 0.1 to 3600");
    Ok(Duration::from_secs_f64(seconds))
}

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
    let observer = Pool::builder(&options.database_url).max_size(1).build()?;
    trial::check_query(&observer, options)?;
    let sizes = sizes_that_fit(&observer, options)?;

    let mut trials = Vec::new();
    for (index, &size) in sizes.iter().enumerate() {
        eprintln!("[{}/{}] Measuring a pool of {size} with {} clients", index + 1, sizes.len(), options.clients);
        trials.push(trial::run(size, &observer, options)?);
    }
    println!("Pool size   Queries/s     p50, ms     p99, ms   Threads_running");
    for Trial { size, rate, p50_ms, p99_ms, threads_running } in &trials {
        println!("{size:>9} {rate:>11.0} {p50_ms:>11.2} {p99_ms:>11.2} {threads_running:>17.1}");
    }
    println!("\n{}", advice(&trials)?);
    Ok(())
}

/// Leaves a tenth of the server's connections to its other clients.
fn sizes_that_fit(observer: &Pool, options: &Options) -> Result<Vec<usize>> {
    let server = observer.server_stats()?;
    let room = usize::try_from((server.max_connections * 9 / 10).saturating_sub(server.threads_connected))?;
    let mut sizes: Vec<_> = options.sizes.iter().map(|size| size.get()).collect();
    sizes.sort_unstable();
    sizes.dedup();
    let too_large = sizes.split_off(sizes.partition_point(|&size| size <= room));
    let problem = format!("max_connections is {}, which leaves room for {room}", server.max_connections);
    ensure!(!sizes.is_empty(), "no size fits: {problem}");
    if !too_large.is_empty() {
        eprintln!("Skipping the sizes {too_large:?}: {problem}.");
    }
    Ok(sizes)
}

fn advice(trials: &[Trial]) -> Result<String> {
    let best = trials.iter().map(|trial| trial.rate).fold(0.0, f64::max);
    ensure!(best > 0.0, "no query finished in time: raise --seconds");
    let enough = trials.iter().take_while(|trial| trial.rate < ENOUGH * best).count();
    let Trial { size, rate, .. } = trials[enough];
    Ok(if enough + 1 == trials.len() {
        format!("Use a pool of {size} or more: it was the largest tried, and throughput had not levelled off.")
    } else {
        format!("Use a pool of {size}: it reaches {:.0}% of the best throughput.", 100.0 * rate / best)
    })
}
