//! Swoole's server, for any protocol: workers, ports, tasks, processes, framed TCP, `Table` and reload.
//!
//! `http::Server` has every method of [`Server`], so a service that speaks HTTP starts there.
//!
//! ```no_run
//! use may_swoole_server::{Framing, Server, TcpPort};
//!
//! let echo = TcpPort::new("127.0.0.1:9501")
//!     .framing(Framing::end_mark("\n"))
//!     .on_receive(|server, id, line| Ok(server.send(id, line)?));
//! Server::new(echo).start()?;
//! # Ok::<(), may_swoole_server::Error>(())
//! ```

mod backoff;
mod builder;
mod callback;
mod error;
mod handle;
#[doc(hidden)]
pub mod host;
mod id;
mod idle;
mod job;
mod launch;
mod listener;
mod outbox;
mod port;
mod prometheus;
mod routes;
mod run;
mod settings;
mod supervisor;
mod table;
mod task;
mod task_group;
mod task_queue;
mod tcp;
#[cfg(feature = "tls")]
mod tls;

pub use bytes::Bytes;

pub use builder::Server;
pub use error::{BoxError, Error, ErrorKind, HandlerResult, Result};
pub use handle::{ServerHandle, Stats};
pub use id::ConnectionId;
pub use job::Cron;
pub use launch::RunningServer;
pub use port::Port;
pub use routes::RouteStats;
pub use supervisor::{Supervisor, is_supervised, report_ready, supervise};
pub use table::{Number, Table};
pub use tcp::{Framing, LengthType, TcpClient, TcpPortFor};

/// A port that speaks plain TCP. For an `http::Server`, take `http::TcpPort`, whose callbacks can also `push`.
pub type TcpPort = TcpPortFor<ServerHandle>;
