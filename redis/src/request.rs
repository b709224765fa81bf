//! A call of the crate's blocking interface, as commands.

use redis::{Cmd, ErrorKind, Pipeline, RedisResult, ServerErrorKind, Value};

use crate::{
    command::{self, Effect},
    error::{Failure, usage},
};

pub(crate) struct Request {
    pub pipeline: Pipeline,
    pub effects: Vec<Effect>,
}

impl Request {
    pub fn of(command: &Cmd) -> RedisResult<Self> {
        let mut pipeline = Pipeline::with_capacity(1);
        pipeline.add_command(command.clone());
        Self::new(pipeline)
    }

    pub fn unpack(bytes: &[u8], count: usize) -> RedisResult<Self> {
        Self::new(command::unpack(bytes, count)?)
    }

    fn new(pipeline: Pipeline) -> RedisResult<Self> {
        Ok(Self { effects: pipeline.cmd_iter().map(command::effect).collect::<Result<_, _>>()?, pipeline })
    }

    pub fn can_share(&self) -> bool {
        self.effects.iter().all(|effect| *effect == Effect::None)
    }

    /// Refuses what only makes sense if the caller's next command gets the same connection, or its last one had it.
    pub fn check_stands_alone(&self) -> RedisResult<()> {
        let mut open_multi = None;
        let mut commands = self.pipeline.cmd_iter().zip(&self.effects).enumerate();
        let culprit = commands.find(|&(index, (command, effect))| match effect {
            Effect::None | Effect::Blocks(_) => false,
            Effect::AwaitsWrites(_) => index == 0,
            Effect::Multi => open_multi.replace(command).is_some(),
            Effect::EndMulti => open_multi.take().is_none(),
            Effect::Watch | Effect::Unwatch | Effect::Select | Effect::Lasting => true,
        });
        match culprit.map(|(_, (command, _))| command).or(open_multi) {
            None => Ok(()),
            Some(command) => Err(usage(format_args!(
                "{} needs a connection that stays yours; take one with Redis::acquire or #[with_conn]",
                command::name(command)
            ))),
        }
    }
}

/// The replies from `offset` on. Those before are to `MULTI` and to the commands that it queued.
pub(crate) fn skip_queued(mut replies: Vec<Value>, offset: usize) -> RedisResult<Vec<Value>> {
    let wanted = replies.split_off(offset);
    let exec = wanted.last().filter(|_| offset > 0);
    let first_error = replies.iter().chain(exec).find_map(|reply| match reply {
        Value::ServerError(error) => Some(format!("{} {}", error.code(), error.details().unwrap_or_default())),
        _ => None,
    });
    let Some(cause) = first_error else { return Ok(wanted) };
    // The commands left with `MULTI`, so without it Redis has run them one by one.
    if let [Value::ServerError(_), ..] = replies[..] {
        return Err(Failure::OutcomeUnknown.by_caller(format_args!(
            "the outcome is unknown, as Redis refused MULTI and ran the commands outside a transaction: {cause}"
        )));
    }
    Err((ErrorKind::Server(ServerErrorKind::ExecAbort), "the transaction was aborted", cause).into())
}

/// Implements the crate's blocking connection for a type and for a reference to it, given its `run` and `run_one`.
macro_rules! connection_like {
    ($type:ty) => {
        connection_like!(@impl $type);
        connection_like!(@impl &$type);
    };
    (@impl $type:ty) => {
        impl redis::ConnectionLike for $type {
            #[inline]
            fn req_command(&mut self, command: &redis::Cmd) -> redis::RedisResult<redis::Value> {
                self.run_one(command)
            }

            fn req_packed_command(&mut self, bytes: &[u8]) -> redis::RedisResult<redis::Value> {
                Ok(self.req_packed_commands(bytes, 0, 1)?.remove(0))
            }

            fn req_packed_commands(
                &mut self,
                bytes: &[u8],
                offset: usize,
                count: usize,
            ) -> redis::RedisResult<Vec<redis::Value>> {
                match (offset, count) {
                    (0, 0) => Ok(Vec::new()),
                    _ => {
                        let request = $crate::request::Request::unpack(bytes, offset + count)?;
                        $crate::request::skip_queued(self.run(&request)?, offset)
                    }
                }
            }

            fn get_db(&self) -> i64 {
                self.server().login().db()
            }

            fn check_connection(&mut self) -> bool {
                redis::cmd("PING").exec(self).is_ok()
            }

            /// Connections are opened as needed.
            fn is_open(&self) -> bool {
                true
            }
        }
    };
}
pub(crate) use connection_like;
