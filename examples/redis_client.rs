//! Calls Redis with the redis crate, from 100 coroutines at once on one worker.
//!
//! `cargo run --example redis_client -- redis://127.0.0.1/`

use may_swoole::co;
use redis::{AsyncCommands, AsyncConnectionConfig};
use std::time::Duration;

type Error = Box<dyn std::error::Error + Send + Sync>;

/// Increments a counter 100 times over one shared connection, and returns what each coroutine saw.
pub fn count_visits(url: &str) -> Result<Vec<u64>, Error> {
    let timeout = Some(Duration::from_secs(30));
    let config = AsyncConnectionConfig::new().set_connection_timeout(timeout).set_response_timeout(timeout);
    let connection = co::wait(redis::Client::open(url)?.get_multiplexed_async_connection_with_config(&config))??;
    let visit = |_| Ok(co::wait(connection.clone().incr("may_swoole:example:visits", 1))??);
    co::map(0..100, visit)?.into_iter().collect()
}

fn main() -> Result<(), Error> {
    let url = std::env::args().nth(1).ok_or("usage: redis_client URL")?;
    let counts = co::run(|| count_visits(&url))??;
    println!("{} visits so far", counts.iter().max().unwrap_or(&0));
    Ok(())
}
