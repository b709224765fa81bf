//! Coroutines, channels, timers and `co::wait`, on one thread.

use std::future::ready;
use std::hint::black_box;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use may_swoole::co::{self, Channel, Timer, WaitGroup};
use tokio::sync::mpsc;
use tokio::task::unconstrained;
use tokio::time::sleep;

use crate::callers::{coroutines, sum_in_turn, tasks};
use crate::workload::{Contender, Workload};

const SOON: Duration = Duration::from_millis(1);
const LATE: Duration = Duration::from_secs(60);
const SWOOLE: Contender = Contender::php("Swoole");
const TOKIO_CHANNEL: Contender = Contender::rust("tokio", |job| tasks(job, move |_| tokio_round_trips(job.size)));
const TIMERS: Workload = Workload { unit: "timer", calls: 5, size: 100_000, is_sized: true, ..Workload::BASE };

pub const ALL: &[Workload] = &[
    Workload {
        name: "go",
        about: "Start a coroutine that finishes at once",
        unit: "coroutine",
        size: 2_000_000,
        contenders: &[
            Contender::ours(|job| coroutines(job, |_| (0..job.size).map(|_| Ok(co::go(|| 1)?.join()?)).sum())),
            SWOOLE,
            Contender::rust("tokio", |job| {
                tasks(job, move |_| sum_in_turn(0..job.size, |_| async { Ok(tokio::spawn(async { 1 }).await?) }))
            }),
        ],
        ..Workload::BASE
    },
    Workload {
        name: "channel",
        about: "Send a value to another coroutine and get it back",
        unit: "round trip",
        size: 2_000_000,
        contenders: &[Contender::ours(|job| coroutines(job, |_| round_trips(job.size))), SWOOLE, TOKIO_CHANNEL],
        ..Workload::BASE
    },
    Workload {
        name: "timers-fired",
        about: "Set 100,000 timers and let them fire",
        contenders: &[
            Contender::ours(|job| coroutines(job, |_| fire_timers(job.size))),
            SWOOLE,
            Contender::rust("tokio", |job| tasks(job, move |_| fire_tokio_timers(job.size))),
        ],
        ..TIMERS
    },
    Workload {
        name: "timers-cleared",
        about: "Set 100,000 timers and clear them",
        contenders: &[
            Contender::ours(|job| {
                coroutines(job, |_| {
                    let timers: co::Result<Vec<_>> = (0..job.size).map(|_| Timer::after(LATE, || ())).collect();
                    Ok(timers?.into_iter().map(|timer| u64::from(Timer::clear(timer))).sum())
                })
            }),
            SWOOLE,
            Contender::rust("tokio", |job| tasks(job, move |_| unconstrained(clear_tokio_timers(job.size)))),
        ],
        ..TIMERS
    },
    Workload {
        name: "wait-ready",
        about: "`co::wait` on a future that is ready, beside `.await`",
        unit: "wait",
        size: 20_000_000,
        contenders: &[
            Contender::ours(|job| coroutines(job, |_| (0..job.size).map(|_| Ok(co::wait(black_box(ready(1)))?)).sum())),
            Contender::rust("tokio", |job| tasks(job, move |_| sum_in_turn(0..job.size, |_| black_box(ready(Ok(1)))))),
        ],
        ..Workload::BASE
    },
    Workload {
        name: "wait-channel",
        about: "As channel, with `co::wait` on tokio's channels",
        unit: "round trip",
        size: 1_000_000,
        contenders: &[Contender::ours(|job| coroutines(job, |_| waited_round_trips(job.size))), TOKIO_CHANNEL],
        ..Workload::BASE
    },
];

fn round_trips(count: u64) -> Result<u64> {
    let (there, back) = (Channel::new(1), Channel::new(1));
    let (inbox, outbox) = (there.clone(), back.clone());
    co::go(move || while inbox.pop().is_ok_and(|value| outbox.push(value).is_ok()) {})?.detach();
    let sum = (0..count).map(|_| Ok(there.push(1).map(|()| back.pop())??)).sum();
    there.close();
    sum
}

fn waited_round_trips(count: u64) -> Result<u64> {
    let ((there, mut inbox), (outbox, mut back)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    co::go(move || while matches!(co::wait(inbox.recv()), Ok(Some(value)) if outbox.send(value).is_ok()) {})?.detach();
    (0..count).map(|_| there.send(1).map(|()| co::wait(back.recv()))??.context("no echo")).sum()
}

/// Unbounded channels are tokio's fastest.
async fn tokio_round_trips(count: u64) -> Result<u64> {
    let ((there, mut inbox), (outbox, mut back)) = (mpsc::unbounded_channel::<u64>(), mpsc::unbounded_channel());
    tokio::spawn(async move { while inbox.recv().await.is_some_and(|value| outbox.send(value).is_ok()) {} });
    let mut sum = 0;
    for _ in 0..count {
        there.send(1)?;
        sum += back.recv().await.context("no echo")?;
    }
    Ok(sum)
}

fn fire_timers(count: u64) -> Result<u64> {
    let pending = WaitGroup::new(count as usize);
    for _ in 0..count {
        let pending = pending.clone();
        Timer::after(SOON, move || pending.done().expect("a timer fires once"))?;
    }
    pending.wait()?;
    Ok(count - pending.count() as u64)
}

async fn fire_tokio_timers(count: u64) -> Result<u64> {
    let timers: Vec<_> = (0..count).map(|_| tokio::spawn(sleep(SOON))).collect();
    let mut fired = 0;
    for timer in timers {
        fired += timer.await.map(|()| 1)?;
    }
    Ok(fired)
}

/// A `Sleep` is set by its first poll and cleared by its drop. It needs no task, since it has no callback.
async fn clear_tokio_timers(count: u64) -> Result<u64> {
    let mut timers: Vec<_> = (0..count).map(|_| Box::pin(sleep(LATE))).collect();
    Ok(timers.iter_mut().map(|timer| u64::from(timer.now_or_never().is_none())).sum())
}
