//! A borrowed connection.

use std::{cell::RefCell, fmt, marker::PhantomData, panic::Location, rc::Rc, sync::Arc, time::Instant};

use may_swoole_pool::{
    self as pool, Lend, ScopeOptions,
    driver::{Borrower, Lease, find_open, while_open},
};
use redis::{Cmd, RedisError, RedisResult, Value};

use super::{Redis, from_pool};
use crate::{
    command::Effect,
    connection::Connector,
    error::usage,
    request::{Request, connection_like},
    server::Server,
};

/// A connection that is yours alone, from [`Redis::acquire`] or `#[with_conn]`. Commands run on it as on [`Redis`].
///
/// Dropping it returns the connection and never suspends. The next borrower inherits no database, watch or `MULTI`.
pub struct Conn {
    redis: Redis,
    connection: RefCell<Lease<Connector>>,
    /// The pool finds deadlocks by who took a connection, so it stays with that coroutine or thread.
    not_send: PhantomData<*const ()>,
}

impl Conn {
    pub(super) fn acquire(redis: &Redis, borrower: Borrower) -> RedisResult<Self> {
        let now = Instant::now();
        let connection = redis.0.pool.lease(borrower, now, now).map_err(from_pool)?.into();
        Ok(Self { redis: redis.clone(), connection, not_send: PhantomData })
    }

    fn server(&self) -> &Server {
        self.redis.server()
    }

    fn run_one(&self, command: &Cmd) -> RedisResult<Value> {
        Ok(self.run(&Request::of(command)?)?.remove(0))
    }

    pub(super) fn run(&self, request: &Request) -> RedisResult<Vec<Value>> {
        let in_use = |_| usage("another coroutine is using this borrowed connection");
        let mut connection = self.connection.try_borrow_mut().map_err(in_use)?;
        // The time that a queue stays empty would swamp the timings.
        let blocks = request.effects.iter().any(|effect| matches!(effect, Effect::Blocks(_)));
        let started = (!blocks).then(Instant::now);
        self.redis.record(started, connection.run(&request.pipeline, &request.effects))
    }
}

connection_like!(Conn);

impl fmt::Debug for Conn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Conn({})", self.server().target)
    }
}

impl Lend for Conn {
    type Pool = Redis;
    type Error = RedisError;

    fn error(error: pool::Error) -> RedisError {
        from_pool(error)
    }

    fn lend<T, E: From<RedisError>>(
        redis: Redis,
        _: ScopeOptions,
        line: &'static Location<'static>,
        body: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(outer) = find_open(|conn: &Self| Arc::ptr_eq(&conn.redis.0, &redis.0)) {
            return body(&outer);
        }
        let conn = Rc::new(Self::acquire(&redis, Borrower::current(line))?);
        while_open(conn.clone(), || body(&conn))
    }
}
