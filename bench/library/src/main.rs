//! Measures the library's calls beside their peers. The table goes to standard output, progress to standard error.

mod callers;
mod database;
mod report;
mod turn;
mod workload;
mod workloads;

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Parser, value_parser};

use report::Row;
use turn::Stage;
use workload::{Contender, Workload};

/// Measures the library's calls beside their peers, and prints a Markdown table.
///
/// The database is MariaDB, or the server that MAY_SWOOLE_TESTDB_SERVER names.
#[derive(Parser)]
#[command(bin_name = "scripts/bench-library")]
struct Options {
    /// What to measure [default: all]
    #[arg(value_parser = names())]
    names: Vec<String>,
    /// How many turns each contender gets [default: 5, or 1 with --quick]
    #[arg(long, value_parser = value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Do little work: enough to check the results, too little to trust the times
    #[arg(long)]
    quick: bool,
    /// Run the sized workloads at their usual size and at this many times that, and show peak memory
    #[arg(long, value_parser = value_parser!(u64).range(2..=100))]
    scale: Option<u64>,
    /// Be the child process that runs one turn
    #[arg(long, hide = true, num_args = 4, value_names = ["WORKLOAD", "CONTENDER", "CALLS", "SIZE"])]
    turn: Vec<String>,
}

fn names() -> PossibleValuesParser {
    workloads::all().map(|workload| PossibleValue::new(workload.name).help(workload.about)).collect::<Vec<_>>().into()
}

impl Options {
    fn workloads(&self) -> Vec<Workload> {
        let is_chosen = |workload: &Workload| match self.names[..] {
            [] => workload.is_sized || self.scale.is_none(),
            _ => self.names.iter().any(|name| name == workload.name),
        };
        let with_scaled = |usual: Workload| {
            let scale = self.scale.filter(|_| usual.is_sized);
            [Some(usual), scale.map(|scale| Workload { size: usual.size * scale, ..usual })]
        };
        let chosen = workloads::all().filter(is_chosen);
        chosen.map(|usual| if self.quick { usual.shrunk() } else { usual }).flat_map(with_scaled).flatten().collect()
    }
}

fn measure(stage: &Stage, workload: Workload, rounds: usize, progress: &str) -> Result<Row> {
    let can_run = |contender: &&Contender| stage.has_swoole || !contender.needs_php();
    let contenders: Vec<&Contender> = workload.contenders.iter().filter(can_run).collect();
    let mut samples = vec![Vec::new(); contenders.len()];
    for round in 0..rounds {
        // Each round starts with another contender, so that none always goes first.
        for (index, contender) in contenders.iter().enumerate().cycle().skip(round).take(contenders.len()) {
            eprint!("[{progress}] {}, round {}/{rounds}, {}: ", workload.name, round + 1, contender.name);
            let sample = stage
                .run(&workload, contender)
                .with_context(|| format!("{} failed on {}", contender.name, workload.name))?;
            eprintln!("{} per {}", report::time(sample.seconds / workload.units()), workload.unit);
            samples[index].push(sample);
        }
    }
    Ok(Row { workload, samples: contenders.iter().map(|contender| contender.name).zip(samples).collect() })
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let [workload, contender, calls, size] = &options.turn[..] {
        let workload = workloads::all().find(|known| known.name == workload).context("no such workload")?;
        return turn::run_here(Workload { calls: calls.parse()?, size: size.parse()?, ..workload }, contender);
    }

    let workloads = options.workloads();
    let rounds = options.rounds.map_or(if options.quick { 1 } else { 5 }, usize::from);
    let stage = Stage::new(&workloads)?;
    let mut rows = Vec::new();
    let outcome = workloads.iter().enumerate().try_for_each(|(index, workload)| {
        measure(&stage, *workload, rounds, &format!("{}/{}", index + 1, workloads.len())).map(|row| rows.push(row))
    });

    // What was measured before a failure is still worth having.
    println!("Medians of {rounds} round(s). A ratio above 1 means that we are faster. {}", stage.conditions()?);
    if options.quick {
        println!("This quick run checks results. Do not trust its times.");
    }
    print!("\n{}", report::table(&rows, options.scale.is_some()));
    outcome
}
