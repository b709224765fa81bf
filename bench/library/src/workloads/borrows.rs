//! What keeping connections clean costs, for an account with every privilege and for one with few.

use std::env;

use anyhow::{Result, ensure};
use may_swoole::pool::{self, Conn, Pool};

use crate::callers::{self, Timed};
use crate::database::{FULL_ACCOUNT, LEAST_ACCOUNT, URL_VARIABLE, USERS, add_users};
use crate::workload::{Contender, Workload};

const BASE: Workload = Workload { unit: "borrow", set_up: Some(add_users), ..Workload::BASE };
const WRITES: Workload = Workload { calls: 64_000, callers: 64, workers: 2, ..BASE };

macro_rules! both_accounts {
    ($call:expr) => {
        &[
            Contender::ours(|job| borrows(job, FULL_ACCOUNT, $call)),
            Contender::rust("least-privilege", |job| borrows(job, LEAST_ACCOUNT, $call)),
        ]
    };
}

pub const ALL: &[Workload] = &[
    Workload {
        name: "clean-borrows",
        about: "One caller borrows for a read, a write or a transaction, in turn. It fails if one costs a reset",
        calls: 3_000,
        contenders: both_accounts!(|conn, call| match call % 3 {
            0 => conn.exec_drop("SELECT * FROM users WHERE id = ?", (call % USERS + 1,)),
            1 => update(conn, call),
            _ => conn.transaction(|conn| update(conn, call)),
        }),
        ..BASE
    },
    Workload {
        name: "account-writes",
        about: "64 callers update a row, with every privilege and without `TRIGGER`",
        contenders: both_accounts!(update),
        ..WRITES
    },
];

/// Changes a row in a way that the checksums of other workloads do not see.
fn update(conn: &Conn, call: u64) -> pool::Result<()> {
    conn.exec_drop(
        "UPDATE users SET name = IF(ASCII(name) = 85, LOWER(name), UPPER(name)) WHERE id = ?",
        (call % USERS + 1,),
    )
}

fn borrows(job: Workload, account: &str, call: fn(&Conn, u64) -> pool::Result<()>) -> Result<Timed> {
    let url = env::var(URL_VARIABLE)?.replacen("//app:", &format!("//{account}:"), 1);
    let pool = Pool::builder(url).max_size(job.callers as usize).build()?;
    pool.fill()?;
    let timed = callers::coroutines(job, |number| Ok(call(&pool.acquire()?, number).map(|()| 1)?))?;
    ensure!(pool.stats().resets == 0, "clean borrows cost {} resets", pool.stats().resets);
    Ok(timed)
}
