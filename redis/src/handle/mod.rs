//! What users hold: the handle, and a connection that they have borrowed from it.

mod builder;
mod conn;
mod lock;
mod stats;

use std::{
    collections::HashMap,
    fmt,
    panic::Location,
    sync::Arc,
    time::{Duration, Instant},
};

pub use builder::Builder;
pub use conn::Conn;
pub use lock::Lock;
use may_swoole_pool::{
    self as pool, Pool,
    driver::{Borrower, Recorder},
};
use parking_lot::Mutex;
use redis::{Cmd, RedisError, RedisResult, ToRedisArgs, Value};
pub use stats::Stats;

use crate::{
    command::{self, Effect, Limit},
    connection::Connector,
    error::{ErrorExt, Failure, config, find, usage},
    request::{Request, connection_like},
    route,
    server::Server,
    shared::Shared,
    subscription::{Subscription, Topics},
};

/// A handle on one Redis. Clones share it, across workers and threads, and it can live in a `static`.
///
/// The `redis` crate's commands, pipelines and scripts run on it, and on a reference to it. Each call suspends until
/// its reply has come. The commands of one worker share a pipelined connection, while a transaction or a blocking
/// command borrows one from the pool for that call.
#[derive(Clone)]
pub struct Redis(Arc<Inner>);

struct Inner {
    server: Arc<Server>,
    shared: Shared,
    pool: Pool<Connector>,
    activity: Mutex<Activity>,
    /// The tokens of dropped locks that have not been released yet, by key.
    dropped_locks: Mutex<HashMap<Vec<u8>, u128>>,
}

struct Activity {
    times: Recorder,
    unknown_outcomes: u64,
}

impl Redis {
    /// Borrows a connection from the pool, for `WATCH`, `MULTI` or `SELECT`. Suspends for up to `acquire_timeout`.
    ///
    /// # Errors
    /// [`Failure::Busy`] if none becomes free, or the reason why none can be opened.
    #[track_caller]
    pub fn acquire(&self) -> RedisResult<Conn> {
        Conn::acquire(self, Borrower::current(Location::caller()))
    }

    /// Subscribes to one channel or to several. Suspends until Redis has confirmed it.
    ///
    /// # Errors
    /// The failure of the first attempt. After that, the subscription mends itself.
    pub fn subscribe(&self, channels: impl ToRedisArgs) -> RedisResult<Subscription> {
        Subscription::start(self.0.server.clone(), Topics::Channels(channels.to_redis_args()))
    }

    /// Like [`Self::subscribe`], for patterns such as `room:*`.
    ///
    /// # Errors
    /// As for `subscribe`.
    pub fn psubscribe(&self, patterns: impl ToRedisArgs) -> RedisResult<Subscription> {
        Subscription::start(self.0.server.clone(), Topics::Patterns(patterns.to_redis_args()))
    }

    /// Makes this the handle that `#[with_conn]` uses for a [`Conn`] when it names none, for the life of the process.
    ///
    /// # Errors
    /// If there is one already.
    pub fn set_default(&self) -> RedisResult<()> {
        pool::driver::set_default_pool(self.clone()).map_err(from_pool)
    }

    /// Refuses further commands, and suspends until every borrowed connection is returned and closed. Commands that
    /// were sent still get their replies, and subscriptions last until they are dropped.
    ///
    /// # Errors
    /// [`Failure::Closed`], naming the holders, if some connections are still out after `timeout`.
    pub fn close(&self, timeout: Duration) -> RedisResult<()> {
        self.0.shared.close();
        self.0.pool.close(timeout).map_err(from_pool)
    }

    fn server(&self) -> &Server {
        &self.0.server
    }

    #[inline]
    fn run_one(&self, command: &Cmd) -> RedisResult<Value> {
        if command::effect(command)? != Effect::None {
            return Ok(self.run(&Request::of(command)?)?.remove(0));
        }
        let limit = Limit::from_now(self.0.server.command_timeout);
        self.record(Some(limit.started), route::one(&*self.0.shared.current()?, command, limit))
    }

    fn run(&self, request: &Request) -> RedisResult<Vec<Value>> {
        if !request.can_share() {
            request.check_stands_alone()?;
            return Conn::acquire(self, Borrower::on_behalf_of(Location::caller()))?.run(request);
        }
        let limit = Limit::from_now(self.0.server.command_timeout);
        self.record(Some(limit.started), route::each(&*self.0.shared.current()?, &request.pipeline, limit))
    }

    /// Counts a call, and its time if it has a start.
    #[inline]
    fn record<T>(&self, started: Option<Instant>, result: RedisResult<T>) -> RedisResult<T> {
        let (now, is_unknown) = (Instant::now(), result.as_ref().is_err_and(ErrorExt::is_outcome_unknown));
        let mut activity = self.0.activity.lock();
        activity.unknown_outcomes += u64::from(is_unknown);
        if let Some(started) = started {
            activity.times.record(started, now);
        }
        result
    }
}

connection_like!(Redis);

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Redis({})", self.0.server.target)
    }
}

fn from_pool(error: pool::Error) -> RedisError {
    use pool::ErrorKind::*;
    if let (Unreachable | Refused, Some(ours)) = (error.kind(), find::<RedisError>(&error)) {
        return ours.clone();
    }
    let failure = match error.kind() {
        Config => return config(error),
        Canceled => return Failure::Canceled.by_caller(error),
        Unreachable => Failure::Unreachable,
        AcquireTimeout | Overloaded => Failure::Busy,
        Closed => Failure::Closed,
        _ => return usage(error),
    };
    failure.caused_by("the pool of Redis connections", error)
}
