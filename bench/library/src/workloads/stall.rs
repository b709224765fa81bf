//! How long a shared read can be held up by another that waits for a lock.

use std::env;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use may_swoole::co;
use may_swoole::pool::Pool;

use crate::callers::Timed;
use crate::database::{URL_VARIABLE, add_users};
use crate::workload::{Contender, Workload};

const READERS: u32 = 48;

pub const ALL: &[Workload] = &[Workload {
    name: "locked-table",
    about: "The slowest read of one table by 36 callers, while 12 others wait 2 s for a lock on another",
    unit: "slowest read",
    set_up: Some(add_users),
    contenders: &[Contender::ours(slowest_read)],
    ..Workload::BASE
}];

fn slowest_read(_: Workload) -> Result<Timed> {
    let pool = Pool::builder(env::var(URL_VARIABLE)?).build()?;
    pool.fill()?;
    let locker = pool.acquire()?;
    locker.query_drop("CREATE TABLE IF NOT EXISTS contested AS SELECT * FROM users LIMIT 1")?;
    let is_over = AtomicBool::new(false);
    let reader = |number: u32| {
        let is_blocked = number.is_multiple_of(4);
        let sql = if is_blocked { "SELECT id FROM contested" } else { "SELECT id FROM users WHERE id = 7" };
        let mut slowest = Duration::ZERO;
        while !is_over.load(Relaxed) {
            let start = Instant::now();
            ensure!(pool.with_conn(|conn| conn.exec_first::<u32>(sql, ()))?.is_some());
            slowest = slowest.max(start.elapsed());
        }
        ensure!(!is_blocked || slowest > Duration::from_secs(1), "the lock held nobody up");
        Ok(if is_blocked { Duration::ZERO } else { slowest })
    };
    let slowest = std::thread::scope(|scope| {
        let readers = scope.spawn(|| co::run(|| co::map(0..READERS, reader))??.into_iter().collect::<Result<Vec<_>>>());
        let locking = ["DO SLEEP(0.5)", "LOCK TABLES contested WRITE", "DO SLEEP(2)", "UNLOCK TABLES"];
        let locked = locking.iter().try_for_each(|sql| locker.query_drop(sql));
        is_over.store(true, Relaxed);
        locked?;
        readers.join().expect("a reader panicked")
    })?;
    ensure!(pool.stats().shared_reads > 0, "no read was shared");
    Ok(Timed { seconds: slowest.into_iter().max().unwrap_or_default().as_secs_f64(), checksum: 1 })
}
