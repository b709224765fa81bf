//! Many small statements.

use super::results::{INSERT, weigh};
use crate::database::{USERS, User, add_users, drivers::drivers, user};
use crate::workload::Workload;

const ONE_USER: &str = "SELECT * FROM users WHERE id = ?";
const SLOW: &str = "SELECT SLEEP(0.01) + 1";
const IS_CLEAN: &str = "SELECT @v IS NULL";
const SOIL: &str = "SET @v = 1";

const ALONE: Workload = Workload { set_up: Some(add_users), ..Workload::BASE };
const DISTINCT: Workload = Workload {
    unit: "statement",
    size: 10_000,
    is_sized: true,
    expected: |_, size| (0..size).map(|number| number + pick(number)).sum(),
    ..ALONE
};
const CONCURRENT: Workload = Workload { callers: 64, workers: 2, ..ALONE };
const READS: Workload =
    Workload { unit: "read", expected: |call, size| picks(call, size).map(|id| weigh(user(id))).sum(), ..CONCURRENT };

const LONE: Workload = Workload { calls: 20_000, callers: 1, workers: 1, ..READS };

/// Adds up `$step` over `$numbers`. Unlike an iterator's closure, it may hold `?` and `.await`.
macro_rules! sum {
    ($number:ident in $numbers:expr => $step:expr) => {{
        let mut sum = 0;
        for $number in $numbers {
            sum += $step;
        }
        sum
    }};
}

macro_rules! readers {
    ($mode:ident) => {
        drivers!($mode, |job, conn, call|
            ours: sum!(id in picks(call, job.size) => found(conn.exec_first(ONE_USER, (id,))?)),
            mysql: sum!(id in picks(call, job.size) => found(conn.exec_first(ONE_USER, (id,))?)),
            mysql_async: sum!(id in picks(call, job.size) => found(conn.exec_first(ONE_USER, (id,)).await?)),
        )
    };
}

pub const ALL: &[Workload] = &[
    Workload {
        name: "distinct-text",
        about: "Run 10,000 different statements as text",
        contenders: drivers!(Plain, |job, conn, _|
            ours: sum!(n in 0..job.size => conn.query_first(distinct(n, pick(n)))?.unwrap_or(0)),
            mysql: sum!(n in 0..job.size => conn.query_first(distinct(n, pick(n)))?.unwrap_or(0)),
            mysql_async: sum!(n in 0..job.size => conn.query_first(distinct(n, pick(n))).await?.unwrap_or(0)),
        ),
        ..DISTINCT
    },
    Workload {
        name: "distinct-prepared",
        about: "Prepare and run 10,000 different statements",
        contenders: drivers!(Plain, |job, conn, _|
            ours: sum!(n in 0..job.size => conn.exec_first(distinct(n, '?'), (pick(n),))?.unwrap_or(0)),
            mysql: sum!(n in 0..job.size => conn.exec_first(distinct(n, '?'), (pick(n),))?.unwrap_or(0)),
            mysql_async: sum!(n in 0..job.size => conn.exec_first(distinct(n, '?'), (pick(n),)).await?.unwrap_or(0)),
        ),
        ..DISTINCT
    },
    Workload {
        name: "insert-id",
        about: "One caller inserts a row and takes its auto-increment id",
        calls: 20_000,
        expected: |call, _| (call + 1) + 1,
        contenders: drivers!(Plain, |_, conn, _|
            ours: conn.exec_drop(INSERT, (1,)).map(|()| conn.last_insert_id())?,
            mysql: conn.exec_drop(INSERT, (1,)).map(|()| conn.last_insert_id())?,
            mysql_async: conn.exec_drop(INSERT, (1,)).await.map(|()| conn.last_insert_id())?.unwrap_or(0),
        ),
        ..ALONE
    },
    Workload {
        name: "mix",
        about: "64 callers: 80% reads, 12% writes, 7% transactions of two writes, and 1% queries of 10 ms",
        calls: 64_000,
        expected: |call, _| match Step::of(call) {
            Step::Read => weigh(user(pick(call))),
            Step::Write | Step::Slow => 1,
            Step::Transaction => 2,
        },
        contenders: drivers!(Plain, |_, conn, call|
            ours: match Step::of(call) {
                Step::Read => found(conn.exec_first(ONE_USER, (pick(call),))?),
                Step::Write => conn.exec_drop(INSERT, (1,)).map(|()| 0)?,
                Step::Transaction => conn.transaction(|conn| {
                    conn.exec_drop(INSERT, (1,))?;
                    conn.exec_drop(INSERT, (1,)).map(|()| 0)
                })?,
                Step::Slow => conn.exec_first(SLOW, ())?.unwrap_or(0),
            },
            mysql: match Step::of(call) {
                Step::Read => found(conn.exec_first(ONE_USER, (pick(call),))?),
                Step::Write => conn.exec_drop(INSERT, (1,)).map(|()| 0)?,
                Step::Transaction => {
                    let mut transaction = conn.start_transaction(Default::default())?;
                    transaction.exec_drop(INSERT, (1,))?;
                    transaction.exec_drop(INSERT, (1,))?;
                    transaction.commit().map(|()| 0)?
                }
                Step::Slow => conn.exec_first(SLOW, ())?.unwrap_or(0),
            },
            mysql_async: match Step::of(call) {
                Step::Read => found(conn.exec_first(ONE_USER, (pick(call),)).await?),
                Step::Write => conn.exec_drop(INSERT, (1,)).await.map(|()| 0)?,
                Step::Transaction => {
                    let mut transaction = conn.start_transaction(Default::default()).await?;
                    transaction.exec_drop(INSERT, (1,)).await?;
                    transaction.exec_drop(INSERT, (1,)).await?;
                    transaction.commit().await.map(|()| 0)?
                }
                Step::Slow => conn.exec_first(SLOW, ()).await?.unwrap_or(0),
            },
        ),
        ..CONCURRENT
    },
    Workload { name: "lone-reads", about: "One coroutine reads a row at a time", contenders: readers!(Plain), ..LONE },
    Workload {
        name: "lone-thread-reads",
        about: "As lone-reads, on a plain thread",
        contenders: readers!(Threads),
        ..LONE
    },
    Workload {
        name: "thread-reads",
        about: "64 plain threads read",
        calls: 64_000,
        contenders: readers!(Threads),
        ..READS
    },
    Workload {
        name: "twenty-reads",
        about: "64 callers, each call of which makes 20 reads",
        calls: 6_400,
        size: 20,
        contenders: readers!(Plain),
        ..READS
    },
    Workload {
        name: "tls-reads",
        about: "64 callers read over TLS",
        calls: 128_000,
        contenders: readers!(Tls),
        ..READS
    },
    Workload {
        name: "dirty",
        about: "64 callers check that `@v` is unset, and set it. The peers reset their connections",
        calls: 32_000,
        contenders: drivers!(Reset, |_, conn, _|
            ours: (conn.query_first(IS_CLEAN)?.unwrap_or(0), conn.query_drop(SOIL)?).0,
            mysql: (conn.query_first(IS_CLEAN)?.unwrap_or(0), conn.query_drop(SOIL)?).0,
            mysql_async: (conn.query_first(IS_CLEAN).await?.unwrap_or(0), conn.query_drop(SOIL).await?).0,
        ),
        ..CONCURRENT
    },
];

enum Step {
    Read,
    Write,
    Transaction,
    Slow,
}

impl Step {
    fn of(call: u64) -> Self {
        match pick(call) % 100 {
            0..80 => Self::Read,
            80..92 => Self::Write,
            92..99 => Self::Transaction,
            _ => Self::Slow,
        }
    }
}

/// A user's id. Stepping by a prime scatters neighbouring numbers over the table.
fn pick(number: u64) -> u64 {
    number * 7919 % USERS + 1
}

fn picks(call: u64, size: u64) -> impl Iterator<Item = u64> {
    (call * size..(call + 1) * size).map(pick)
}

fn found(user: Option<User>) -> u64 {
    user.map_or(0, weigh)
}

/// The alias keeps the statements apart even for a cache that ignores literals.
fn distinct(number: u64, id: impl std::fmt::Display) -> String {
    format!("SELECT id + {number} AS sum{number} FROM users WHERE id = {id}")
}
