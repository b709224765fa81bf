//! One socket to one server. The crate pipelines the commands, and reads and drops the reply of a caller that has left.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use may_swoole_runtime::{self as co, host};
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Cmd, Pipeline, RedisConnectionInfo, RedisError, RedisResult, Value,
    aio::MultiplexedConnection,
};

use crate::{
    command::Limit,
    error::{Failure, unsent},
    transport::{Socket, Stream},
    url::Address,
};

/// How many commands the crate takes before it has written them. Its default of 50 would split a busy worker's batch.
const BATCH: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// It has one user at a time.
    Private,
    /// Up to `max_waiters` commands may await their replies. If none gets one for `patience`, it is replaced.
    Shared { max_waiters: usize, patience: Duration },
}

pub(crate) struct Link {
    pub address: Address,
    pub opened: Instant,
    connection: MultiplexedConnection,
    sharing: Sharing,
    state: Arc<State>,
    waiting: AtomicUsize,
    /// How many callers have left since the last reply was taken.
    abandoned: AtomicUsize,
    first_abandoned: Mutex<Instant>,
}

struct State {
    socket: Socket,
    /// It takes no more commands. Those that it has may still get their replies.
    is_retired: AtomicBool,
}

impl State {
    fn close(&self) {
        self.is_retired.store(true, Relaxed);
        self.socket.close();
    }
}

impl Link {
    /// Logs in, and leaves a task on the current event loop that serves the link until it breaks or `end` is ready.
    pub async fn open(
        address: Address,
        (stream, socket): (Stream, Socket),
        login: &RedisConnectionInfo,
        sharing: Sharing,
        end: impl Future<Output = ()> + Send + 'static,
    ) -> RedisResult<Self> {
        // By default the crate would give up on a reply after 500 ms.
        let config = AsyncConnectionConfig::new().set_response_timeout(None).set_pipeline_buffer_size(BATCH);
        let (connection, driver) = MultiplexedConnection::new_with_config(login, stream, config).await?;
        let state = Arc::new(State { socket, is_retired: false.into() });
        // A guard, because the task is dropped when its worker ends.
        let closing = scopeguard::guard(state.clone(), |state| state.close());
        tokio::spawn(async move {
            tokio::select! { biased; () = driver => {}, () = end => {} }
            drop(closing);
        });
        let opened = Instant::now();
        let (waiting, abandoned, first_abandoned) = (0.into(), 0.into(), opened.into());
        Ok(Self { address, opened, connection, sharing, state, waiting, abandoned, first_abandoned })
    }

    pub fn is_retired(&self) -> bool {
        self.state.is_retired.load(Relaxed)
    }

    pub fn retire(&self) {
        self.state.is_retired.store(true, Relaxed);
    }

    /// Whether a command may be sent. It costs a system call only on a link that is idle.
    pub fn is_usable(&self) -> bool {
        let is_stuck = || match (self.abandoned.load(Relaxed), self.sharing) {
            (0, _) | (_, Sharing::Private) => false,
            (abandoned, Sharing::Shared { max_waiters, patience }) => {
                abandoned >= max_waiters || self.first_abandoned.lock().elapsed() >= patience
            }
        };
        if is_stuck() || (self.waiting() == 0 && self.state.socket.has_hung_up()) {
            self.retire();
        }
        !self.is_retired()
    }

    pub fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    /// For async code, which has its own time limit.
    pub async fn query<T: redis::FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        command.query_async(&mut self.connection.clone()).await
    }

    #[inline]
    pub fn send(&self, command: &Cmd, limit: Limit) -> RedisResult<Value> {
        self.exchange(self.connection.clone().send_packed_command(command), limit)
    }

    /// Returns one reply for each command. The pipeline must not be empty.
    pub fn send_all(&self, pipeline: &Pipeline, limit: Limit) -> RedisResult<Vec<Value>> {
        self.exchange(self.connection.clone().send_packed_commands(pipeline, 0, pipeline.len()), limit)
    }

    #[inline]
    fn exchange<T>(&self, request: impl Future<Output = RedisResult<T>>, limit: Limit) -> RedisResult<T> {
        host::check_interrupt().map_err(|error| {
            unsent(error, || Failure::Canceled.timeout("the coroutine ran out of time, and nothing was sent"))
        })?;
        if let Sharing::Shared { max_waiters, .. } = self.sharing
            && self.waiting() >= max_waiters
        {
            let address = &self.address;
            return Err(Failure::Busy.error(format_args!("{max_waiters} commands are waiting for Redis at {address}")));
        }
        self.waiting.fetch_add(1, Relaxed);
        // A guard, because `cancel_unwind` unwinds from the wait.
        let mut is_answered = scopeguard::guard(false, |is_answered| self.leave(is_answered));
        match host::wait_until(request, limit.deadline) {
            Ok(Ok(reply)) => {
                *is_answered = true;
                Ok(reply)
            }
            Ok(Err(error)) => Err(self.lost(error)),
            Err(error) => Err(self.interrupted(error, limit)),
        }
    }

    fn leave(&self, is_answered: bool) {
        self.waiting.fetch_sub(1, Relaxed);
        if is_answered {
            self.abandoned.store(0, Relaxed);
        } else if self.sharing == Sharing::Private {
            // Or a `BLPOP` that nobody awaits would take the next item.
            self.state.close();
        } else if self.abandoned.fetch_add(1, Relaxed) == 0 {
            *self.first_abandoned.lock() = Instant::now();
        }
    }

    fn unknown(&self, what: impl std::fmt::Display) -> String {
        format!("the outcome is unknown, as a command was sent to Redis at {} and {what}", self.address)
    }

    #[cold]
    fn lost(&self, error: RedisError) -> RedisError {
        self.state.close();
        Failure::OutcomeUnknown.caused_by(self.unknown("the connection was lost"), error)
    }

    #[cold]
    fn interrupted(&self, error: co::Error, limit: Limit) -> RedisError {
        match error.kind() {
            co::ErrorKind::TimedOut => {
                // The limit of a `co::timeout` block can be short, and says nothing about the link.
                if Instant::now() >= limit.deadline {
                    self.retire();
                }
                let waited = limit.started.elapsed();
                Failure::OutcomeUnknown.timeout(self.unknown(format_args!("no reply came in {waited:.0?}")))
            }
            // Async code is refused before the request is polled.
            co::ErrorKind::Misuse if !std::thread::panicking() => crate::error::usage(error),
            _ => Failure::OutcomeUnknown.by_caller(self.unknown(format_args!("its wait ended: {error}"))),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.state.close();
    }
}
