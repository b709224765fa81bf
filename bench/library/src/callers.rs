//! Times a workload's calls on coroutines, threads or tasks.

use std::ops::Range;
use std::thread;
use std::time::Instant;

use anyhow::Result;
use may_swoole::co;
use tokio::runtime::{Builder, Runtime};

use crate::workload::Workload;

pub struct Timed {
    pub seconds: f64,
    /// The sum of what the calls returned.
    pub checksum: u64,
}

fn timed(work: impl FnOnce() -> Result<u64>) -> Result<Timed> {
    let start = Instant::now();
    let checksum = work()?;
    Ok(Timed { seconds: start.elapsed().as_secs_f64(), checksum })
}

/// One of `parts` even shares of `0..total`.
fn share(total: u64, parts: u64, part: u64) -> Range<u64> {
    total * part / parts..total * (part + 1) / parts
}

fn sum_on_threads(count: u64, work: impl Fn(u64) -> Result<u64> + Sync) -> Result<u64> {
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a caller panicked")).sum()
    })
}

pub fn threads(job: Workload, call: impl Fn(u64) -> Result<u64> + Sync) -> Result<Timed> {
    timed(|| sum_on_threads(job.callers, |caller| share(job.calls, job.callers, caller).map(&call).sum()))
}

/// As [`threads`], where each caller first opens a connection of its own.
pub fn connected_threads<C>(
    job: Workload,
    open: impl Fn() -> Result<C> + Sync,
    call: impl Fn(&mut C) -> Result<u64> + Sync,
) -> Result<Timed> {
    let caller = |caller| {
        let mut connection = open()?;
        share(job.calls, job.callers, caller).map(|_| call(&mut connection)).sum()
    };
    timed(|| sum_on_threads(job.callers, caller))
}

pub fn coroutines(job: Workload, call: impl Fn(u64) -> Result<u64> + Sync) -> Result<Timed> {
    let caller = |caller| share(job.calls, job.callers, caller).map(&call).sum::<Result<u64>>();
    let worker = |worker| {
        co::scope(|scope| {
            let callers = share(job.callers, job.workers, worker).map(|index| scope.go(move || caller(index)));
            callers.collect::<co::Result<Vec<_>>>()?.into_iter().map(|caller| caller.join()?).sum()
        })?
    };
    timed(|| sum_on_threads(job.workers, |index| co::run(|| worker(index))?))
}

/// With one worker, tokio's single-threaded scheduler is the faster.
pub fn tokio_runtime(job: Workload) -> Result<Runtime> {
    let mut builder = if job.workers == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    Ok(builder.worker_threads(job.workers as usize).enable_all().build()?)
}

pub fn tasks<F>(job: Workload, call: impl Fn(u64) -> F + Copy + Send + 'static) -> Result<Timed>
where
    F: Future<Output = Result<u64>> + Send + 'static,
{
    tasks_on(&tokio_runtime(job)?, job, call)
}

pub fn tasks_on<F>(runtime: &Runtime, job: Workload, call: impl Fn(u64) -> F + Copy + Send + 'static) -> Result<Timed>
where
    F: Future<Output = Result<u64>> + Send + 'static,
{
    let caller = |caller| runtime.spawn(sum_in_turn(share(job.calls, job.callers, caller), call));
    timed(|| (0..job.callers).map(caller).collect::<Vec<_>>().into_iter().map(|task| runtime.block_on(task)?).sum())
}

/// `numbers.map(step).sum()`, for a `step` that is async.
pub async fn sum_in_turn<F: Future<Output = Result<u64>>>(numbers: Range<u64>, step: impl Fn(u64) -> F) -> Result<u64> {
    let mut sum = 0;
    for number in numbers {
        sum += step(number).await?;
    }
    Ok(sum)
}

/// Lets tasks borrow a value with no reference count to pay for. A turn's process is short-lived.
pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
