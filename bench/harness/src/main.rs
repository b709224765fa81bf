//! Measures the demo server beside its peers. The report goes to standard output, progress to standard error.

mod cache;
mod chart;
mod database;
mod load;
mod measure;
mod process;
mod report;
mod results;
mod server;
mod workload;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum, value_parser};

use database::Database;
use results::Results;
use server::Server;
use workload::Workload;

/// Measures the demo server beside its peers, and prints Markdown tables.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Options {
    /// What to measure [default: all]
    workloads: Vec<Workload>,
    /// Which servers take turns, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    servers: Vec<Server>,
    /// How many turns each server gets
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// The length of a turn, after a second of warming up
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    seconds: u16,
    /// Worker threads or processes of each server
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u16).range(1..))]
    workers: u16,
    /// Use this MySQL server instead of MariaDB. With no value, scripts/bench installs one
    #[arg(long, value_name = "MYSQLD", require_equals = true)]
    mysql: Option<PathBuf>,
    /// Where to write the chart
    #[arg(long, default_value = "target/bench.svg")]
    chart: PathBuf,
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> Vec<T> {
    if chosen.is_empty() { T::value_variants() } else { chosen }.to_vec()
}

fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no variant is skipped").get_name().into()
}

fn main() -> Result<()> {
    let options = Options::parse();
    let (workloads, mut servers) = (or_all(&options.workloads), or_all(&options.servers));
    let swoole = server::swoole_version();
    if swoole.is_none() && servers.iter().any(|server| server.is_swoole()) {
        eprintln!("Swoole is left out: `php` is missing, or lacks the swoole, pdo_mysql or redis extension.");
        servers.retain(|server| !server.is_swoole());
    }
    ensure!(!servers.is_empty(), "no server is left to measure");
    let database = Database::start(options.mysql.clone())?;

    let mut turn = 0;
    let mut all: Vec<Results> = workloads.iter().map(|&workload| Results::new(workload, &servers)).collect();
    let turns = all.iter().map(|results| results.servers.len()).sum::<usize>() * usize::from(options.rounds);
    // A round takes in every workload, so that a slow spell of the machine cannot decide the median of any.
    for round in 0..usize::from(options.rounds) {
        for results in &mut all {
            // Each round starts with another server, so that none always follows the same one.
            let servers = Vec::from_iter(results.servers.iter().map(|(server, _)| *server));
            for &server in servers.iter().cycle().skip(round).take(servers.len()) {
                turn += 1;
                eprint!("[{turn}/{turns}] {}, round {}, {}: ", name(&results.workload), round + 1, server.label());
                let sample = measure::turn(server, results.workload, &database, &options)?;
                eprintln!("{:.0} requests/s, p99 {:.2} ms, {} failed", sample.rate, sample.p99_ms, sample.failed);
                results.add(server, sample);
            }
        }
    }

    println!("{}\n", report::conditions(&options, &database.version()?, swoole.as_deref())?);
    print!("{}", report::tables(&all));
    fs::write(&options.chart, chart::svg(&all)).with_context(|| format!("cannot write {:?}", options.chart))?;
    eprintln!("The chart is in {}.", options.chart.display());
    Ok(())
}
