//! The results as Markdown.

use std::{fs, thread};

use anyhow::Result;

use crate::results::{Figure, RATE, Results, typical};
use crate::{Options, Server, Workload, name};

pub fn conditions(options: &Options, database: &str, swoole: Option<&str>) -> Result<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpuinfo.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
    Ok(format!(
        "{} cores of {}, shared by the server ({} workers), wrk and {database}. {}. Medians of {} rounds of {} s.",
        thread::available_parallelism()?,
        model.unwrap_or("an unnamed processor"),
        options.workers,
        swoole.unwrap_or("Swoole is not installed"),
        options.rounds,
        options.seconds,
    ))
}

pub fn tables(all: &[Results]) -> String {
    let mut text = String::from("| Workload | may_swoole's | Divided by | Ratio |\n|---|---|---|--:|\n");
    for results in all {
        for (figure, rival, ratio) in comparisons(results, all) {
            if let Some(ratio) = ratio {
                text += &format!("| {} | {figure} | {rival} | {ratio:.2} |\n", name(&results.workload));
            }
        }
    }
    text + &all.iter().map(details).collect::<String>()
}

fn comparisons(results: &Results, all: &[Results]) -> Vec<(&'static str, &'static str, Option<f64>)> {
    let rate_over = |rivals: fn(Server) -> bool| results.ratio(RATE, f64::max, rivals);
    let over_lowest = |figure: Figure, rivals: fn(Server) -> bool| results.ratio(figure, f64::min, rivals);

    let mut rows = vec![("rate", "the fastest peer's", rate_over(Server::is_peer))];
    match results.workload {
        Workload::Read => rows.extend([
            ("rate", "Swoole's best", rate_over(Server::is_swoole)),
            ("rate", "Swoole's with native prepares", rate_over(|server| server == Server::SwooleNative)),
            ("p99", "the lowest peer's", over_lowest(|sample| sample.p99_ms, Server::is_peer)),
            ("memory", "Swoole's lowest", over_lowest(|sample| sample.memory_mib, Server::is_swoole)),
        ]),
        Workload::ReadAlone => {
            rows.push(("p50", "the lowest peer's", over_lowest(|sample| sample.p50_ms, Server::is_peer)));
        }
        Workload::ReadCrowded => {
            let usual = all.iter().find(|other| other.workload == Workload::Read);
            rows.push(("rate", "its own with 256 clients", usual.and_then(|usual| results.rate_over(usual))));
        }
        Workload::Transfer | Workload::Plain => rows.push(("rate", "Swoole's best", rate_over(Server::is_swoole))),
        Workload::Cached => rows.extend([
            ("rate", "Swoole's with its RedisPool", rate_over(Server::is_swoole)),
            ("rate", "axum's with a multiplexed connection", rate_over(|server| server == Server::MysqlAsyncNoReset)),
        ]),
        Workload::Slow => {
            let share = results.ours().zip(results.workload.limit()).map(|(ours, limit)| typical(ours, RATE) / limit);
            rows.push(("rate", "the pool's limit", share));
        }
        Workload::DistantRead => {}
    }
    rows
}

fn details(results: &Results) -> String {
    let mut text = format!(
        "\n### {}\n\n\
         | Server | Requests/s | may_swoole ÷ this | p50, ms | p99, ms | CPU, µs a request | Database CPU, µs | PSS, MiB | Failed |\n\
         |---|--:|--:|--:|--:|--:|--:|--:|--:|\n",
        name(&results.workload)
    );
    for (server, samples) in &results.servers {
        let ratio = results.ratio(RATE, f64::max, |rival| rival == *server);
        text += &format!(
            "| {} | {:.0} | {} | {:.3} | {:.2} | {:.1} | {:.1} | {:.1} | {} |\n",
            server.label(),
            typical(samples, RATE),
            ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default(),
            typical(samples, |sample| sample.p50_ms),
            typical(samples, |sample| sample.p99_ms),
            typical(samples, |sample| sample.server_cpu_us),
            typical(samples, |sample| sample.database_cpu_us),
            typical(samples, |sample| sample.memory_mib),
            samples.iter().map(|sample| sample.failed).sum::<u64>(),
        );
    }
    text
}
