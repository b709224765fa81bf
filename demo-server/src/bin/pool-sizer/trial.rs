//! The load at one pool size.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use may_swoole::co;
use may_swoole::pool::{self, Conn, ErrorKind, Pool};
use parking_lot::Mutex;

use crate::{Options, Parameter};

const SAMPLES: u32 = 20;

pub struct Trial {
    pub size: usize,
    pub rate: f64,
    /// Includes the wait for a connection.
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub threads_running: f64,
}

fn query(conn: &Conn, options: &Options) -> pool::Result<()> {
    conn.exec_drop(&options.query, options.parameters.iter().map(Parameter::value).collect::<Vec<_>>())
}

/// Runs the query once. Unless writes are allowed, the server refuses any, also inside a routine.
pub fn check_query(pool: &Pool, options: &Options) -> Result<()> {
    if options.allow_writes {
        return pool.with_conn(|conn| query(conn, options)).context("the query failed");
    }
    let scope = pool.scope().read_only().transaction();
    scope.run(|conn| query(conn, options)).context("the query failed (one that writes needs --allow-writes)")
}

pub fn run(size: usize, observer: &Pool, options: &Options) -> Result<Trial> {
    let clients = options.clients.get();
    let builder = Pool::builder(&options.database_url).max_size(size).max_waiters(clients);
    let pool = builder.acquire_timeout(Duration::MAX).build()?;
    pool.fill()?;
    let workers = thread::available_parallelism()?.get().min(clients);
    let warm_up = options.seconds / 5;
    let start = Instant::now() + warm_up;
    let window = start..start + options.seconds;

    thread::scope(|scope| {
        let (pool, window) = (&pool, &window);
        let shares = (0..workers).map(|worker| (clients + worker) / workers);
        let workers: Vec<_> = shares.map(|share| scope.spawn(move || work(pool, share, window, options))).collect();
        thread::sleep(warm_up);
        let threads_running = mean_threads_running(observer, window);
        // Ends the callers that still wait.
        pool.close(Duration::MAX)?;

        let mut micros = Histogram::<u64>::new(3)?;
        for worker in workers {
            micros.add(worker.join().expect("a worker returns its errors")?)?;
        }
        Ok(Trial {
            size,
            rate: micros.len() as f64 / options.seconds.as_secs_f64(),
            p50_ms: micros.value_at_quantile(0.5) as f64 / 1000.0,
            p99_ms: micros.value_at_quantile(0.99) as f64 / 1000.0,
            threads_running: threads_running?,
        })
    })
}

/// Runs `clients` callers on this thread until the pool closes. Returns the latencies of what ended within `window`.
fn work(pool: &Pool, clients: usize, window: &Range<Instant>, options: &Options) -> Result<Histogram<u64>> {
    let micros = Mutex::new(Histogram::new(3)?);
    let client = |_| -> Result<()> {
        loop {
            let asked = Instant::now();
            match pool.with_conn(|conn| query(conn, options)) {
                Err(error) if error.kind() == ErrorKind::Closed => return Ok(()),
                result => result.context("the query failed under load")?,
            }
            let answered = Instant::now();
            if window.contains(&answered) {
                micros.lock().record((answered - asked).as_micros().try_into()?)?;
            }
        }
    };
    co::run(|| co::map(0..clients, client))??.into_iter().collect::<Result<()>>()?;
    Ok(micros.into_inner())
}

fn mean_threads_running(observer: &Pool, window: &Range<Instant>) -> Result<f64> {
    let mut sum = 0;
    for sample in 1..=SAMPLES {
        // The statement that asks is running too.
        sum += observer.server_stats()?.threads_running.saturating_sub(1);
        let next = window.start + (window.end - window.start) * sample / SAMPLES;
        thread::sleep(next.saturating_duration_since(Instant::now()));
    }
    Ok(sum as f64 / f64::from(SAMPLES))
}
