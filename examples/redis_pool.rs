//! Pools Redis connections, for commands that need one to themselves, such as `BLPOP`.
//!
//! `cargo run --example redis_pool -- redis://127.0.0.1/`

use may_swoole::{
    co,
    pool::{
        BoxError,
        generic::{Condition, Manager, Pool, Settings},
    },
};
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, aio::MultiplexedConnection, cmd};

/// Opens connections to one Redis server.
pub struct Redis(Client);

/// A connection that knows whether its last command ended well.
pub struct Connection {
    inner: MultiplexedConnection,
    is_in_doubt: bool,
}

impl Connection {
    fn run<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, BoxError> {
        // After a cancel the command may still be blocking the connection.
        self.is_in_doubt = true;
        let answer = co::wait(command.query_async(&mut self.inner))??;
        self.is_in_doubt = false;
        Ok(answer)
    }
}

impl Manager for Redis {
    type Connection = Connection;

    fn connect(&self) -> Result<Connection, BoxError> {
        // The pool limits the connect, and a blocking command has a timeout of its own.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let inner = co::wait(self.0.get_multiplexed_async_connection_with_config(&config))??;
        Ok(Connection { inner, is_in_doubt: false })
    }

    fn check(&self, connection: &mut Connection) -> Result<(), BoxError> {
        connection.run(&cmd("PING"))
    }

    fn condition(&self, connection: &mut Connection) -> Condition {
        if connection.is_in_doubt { Condition::Broken } else { Condition::Clean }
    }
}

/// A pool of up to 8 connections.
pub fn connect(url: &str) -> Result<Pool<Redis>, BoxError> {
    Ok(Pool::new(Redis(Client::open(url)?), Settings::default().max_size(8))?)
}

/// Has 100 coroutines each put a job on a queue and wait for one, and returns the jobs that they got.
pub fn work_queue(pool: &Pool<Redis>) -> Result<Vec<u32>, BoxError> {
    const QUEUE: &str = "may_swoole:example:jobs";
    let work = |job: u32| {
        pool.acquire()?.run::<()>(cmd("RPUSH").arg(QUEUE).arg(job))?;
        let (_, job): (String, u32) = pool.acquire()?.run(cmd("BLPOP").arg(QUEUE).arg(30))?;
        Ok(job)
    };
    co::map(0..100, work)?.into_iter().collect()
}

fn main() -> Result<(), BoxError> {
    let pool = connect(&std::env::args().nth(1).ok_or("usage: redis_pool URL")?)?;
    let jobs = co::run(|| work_queue(&pool))??;
    println!("{} jobs over {} connections", jobs.len(), pool.stats().opened);
    Ok(())
}
