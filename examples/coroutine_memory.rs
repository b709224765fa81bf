//! Prints the resident memory that each of 30,000 sleeping coroutines takes, on Linux.
//!
//! `cargo run --release --example coroutine_memory`

use may_swoole::co;
use std::{error::Error, fs, time::Duration};

const COROUTINES: u32 = 30_000;

fn resident_kib() -> Result<f64, Box<dyn Error>> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS in /proc/self/status")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    co::try_run(|| {
        let before = resident_kib()?;
        for _ in 0..COROUTINES {
            co::go(|| co::sleep(Duration::from_secs(1)))?.detach();
        }
        let each = (resident_kib()? - before) / f64::from(COROUTINES);
        println!("{} sleeping coroutines take {each:.2} KiB each", co::stats().coroutine_num - 1);
        Ok(())
    })
}
