//! Redis in blocking style, on the [`redis`] crate.
//!
//! Make a [`Redis`] once, then run that crate's commands, pipelines and scripts on it from any coroutine or thread.

mod cluster;
mod command;
mod connection;
mod dialer;
mod error;
mod handle;
mod link;
mod links;
mod primary;
mod request;
mod route;
mod sentinel;
mod server;
mod session;
mod shared;
mod slots;
mod subscription;
mod transport;
mod url;

pub use error::{ErrorExt, Failure};
pub use handle::{Builder, Conn, Lock, Redis, Stats};
/// The whole `redis` crate. Its own `Client` blocks the worker, so take only types and traits from here.
pub use redis as driver;
pub use redis::{
    Cmd, Commands, ConnectionLike, Direction, ErrorKind, ExistenceCheck, Expiry, FromRedisValue, Msg, Pipeline,
    RedisError, RedisResult, ScanOptions, Script, ServerErrorKind, SetExpiry, SetOptions, ToRedisArgs, TypedCommands,
    Value, cmd, geo, pipe, streams, transaction,
};
pub use subscription::{Event, Subscription};
