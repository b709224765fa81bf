//! Borrowing and returning a connection that costs nothing: the number 1.

use std::convert::Infallible;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use deadpool::managed::{self, Metrics, RecycleResult};
use may_swoole::co;
use may_swoole::pool::{BoxError, generic};

use crate::callers::{Timed, coroutines, leak, sum_in_turn, tasks, threads};
use crate::workload::{Contender, Workload};

const CONNECTIONS: usize = 4;
const BORROWS: Workload = Workload { unit: "borrow", ..Workload::BASE };
const WAITING: Workload = Workload { calls: 64, callers: 64, size: 5_000, ..BORROWS };

/// Swoole's pool belongs to one thread, so it is left out where there are two.
const fn contenders<const YIELDS: bool>() -> [Contender; 4] {
    [
        Contender::ours(ours::<YIELDS>),
        Contender::rust("r2d2", r2d2::<YIELDS>),
        Contender::rust("deadpool", deadpool::<YIELDS>),
        Contender::php("Swoole"),
    ]
}
const AT_ONCE: &[Contender] = &contenders::<false>();
const YIELDING: &[Contender] = &contenders::<true>();

pub const ALL: &[Workload] = &[
    Workload { name: "pool-alone", about: "Borrow and return", size: 3_000_000, contenders: AT_ONCE, ..BORROWS },
    Workload {
        name: "pool-threads",
        about: "Borrow and return on 2 threads, with enough connections",
        calls: 2,
        callers: 2,
        workers: 2,
        size: 1_000_000,
        contenders: AT_ONCE.split_at(3).0,
        ..BORROWS
    },
    Workload {
        name: "pool-waiting",
        about: "64 callers on one worker share 4 connections, and yield while they hold one",
        contenders: YIELDING,
        ..WAITING
    },
    Workload {
        name: "pool-waiting-threads",
        about: "As pool-waiting, on 2 workers",
        workers: 2,
        contenders: YIELDING.split_at(3).0,
        ..WAITING
    },
];

fn ours<const YIELDS: bool>(job: Workload) -> Result<Timed> {
    let pool = generic::Pool::new(Ones, generic::Settings::default().max_size(CONNECTIONS))?;
    pool.fill()?;
    let borrow = |_| {
        let connection = pool.acquire()?;
        if YIELDS {
            co::sleep(Duration::ZERO)?;
        }
        Ok(*connection)
    };
    coroutines(job, |_| (0..job.size).map(borrow).sum())
}

fn r2d2<const YIELDS: bool>(job: Workload) -> Result<Timed> {
    let unchecked = r2d2::Pool::builder().test_on_check_out(false).idle_timeout(None).max_lifetime(None);
    let pool = unchecked.max_size(CONNECTIONS as u32).build(Ones)?;
    let borrow = |_| {
        let connection = pool.get()?;
        if YIELDS {
            thread::yield_now();
        }
        Ok(*connection)
    };
    threads(job, |_| (0..job.size).map(borrow).sum())
}

fn deadpool<const YIELDS: bool>(job: Workload) -> Result<Timed> {
    let pool: &managed::Pool<Ones> = leak(managed::Pool::builder(Ones).max_size(CONNECTIONS).build()?);
    let borrow = move |_| async move {
        let connection = pool.get().await?;
        if YIELDS {
            tokio::task::yield_now().await;
        }
        Ok(*connection)
    };
    tasks(job, move |_| sum_in_turn(0..job.size, borrow))
}

struct Ones;

impl generic::Manager for Ones {
    type Connection = u64;

    fn connect(&self) -> Result<u64, BoxError> {
        Ok(1)
    }

    fn check(&self, _: &mut u64) -> Result<(), BoxError> {
        Ok(())
    }
}

impl r2d2::ManageConnection for Ones {
    type Connection = u64;
    type Error = Infallible;

    fn connect(&self) -> Result<u64, Infallible> {
        Ok(1)
    }

    fn is_valid(&self, _: &mut u64) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, _: &mut u64) -> bool {
        false
    }
}

impl managed::Manager for Ones {
    type Type = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(1)
    }

    async fn recycle(&self, _: &mut u64, _: &Metrics) -> RecycleResult<Infallible> {
        Ok(())
    }
}
