//! One server's turn at one workload.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use may_swoole_testdb::Relay;

use crate::cache::Cache;
use crate::load::{self, Check};
use crate::{Database, Options, Server, Workload, process};

pub struct Sample {
    /// Successful requests a second.
    pub rate: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub server_cpu_us: f64,
    pub database_cpu_us: f64,
    pub memory_mib: f64,
    pub failed: u64,
}

pub fn turn(server: Server, workload: Workload, database: &Database, options: &Options) -> Result<Sample> {
    let relay = workload.distance().map(|distance| {
        let relay = Relay::to(database.server.port());
        relay.delay_replies(distance);
        relay
    });
    let direct = database.server.app_url();
    let url = relay.as_ref().map_or(direct.clone(), |relay| relay.url(&direct));
    let cache = (workload == Workload::Cached).then(Cache::start);
    let running =
        server.start(&url, cache.as_ref().map(|cache| cache.0.url()), workload.pool_size(), options.workers)?;
    load::run(running.address, workload, 1, Check::Bodies)?;
    database.settle()?;
    let hits_before = cache.as_ref().map(|cache| cache.fill().and_then(|()| cache.hits())).transpose()?;

    let counters = workload.route().counters;
    let counted_before = counters.iter().map(|(name, _)| database.counter(name)).collect::<Result<Vec<_>>>()?;
    let store = cache.as_ref().map_or_else(|| database.server.process_id(), |cache| cache.0.process_id());
    let processes = [running.id(), store.context("the database has ended")?];
    let cpu_before = processes.map(process::cpu_time);
    let (summary, memory_mib) = thread::scope(|scope| {
        let memory = scope.spawn(|| {
            thread::sleep(Duration::from_secs(options.seconds.into()).mul_f64(0.8));
            process::memory_mib(running.id())
        });
        let summary = load::run(running.address, workload, options.seconds, Check::Statuses);
        (summary, memory.join().expect("reading /proc does not panic"))
    });
    let cpu_after = processes.map(process::cpu_time);
    let summary = summary?;

    let served = summary.served();
    ensure!(served > 0, "no request succeeded");
    // The counters are a sum over connections, which can miss one that is closing as the load ends.
    database.settle()?;
    for ((name, each), before) in counters.iter().zip(counted_before) {
        let counted = database.counter(name)? - before;
        ensure!(counted >= each * served, "{served} requests succeeded, but the database's {name} rose by {counted}");
    }
    if let Some((cache, before)) = cache.as_ref().zip(hits_before) {
        let hits = cache.hits()? - before;
        ensure!(hits >= served, "{served} requests succeeded, but Redis had {hits} hits");
    }
    ensure!(database.sum_of_balances()? == database.total_balance, "the balances no longer add up");

    let cpu_us = |index: usize| (cpu_after[index].saturating_sub(cpu_before[index])).as_micros() as f64 / served as f64;
    Ok(Sample {
        rate: served as f64 / summary.seconds,
        p50_ms: summary.p50_ms,
        p99_ms: summary.p99_ms,
        server_cpu_us: cpu_us(0),
        database_cpu_us: cpu_us(1),
        memory_mib,
        failed: summary.refused + summary.lost,
    })
}
