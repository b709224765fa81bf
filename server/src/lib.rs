//! Swoole's server, for any protocol: workers, ports, lifecycle callbacks and an orderly stop.

mod builder;
mod callback;
mod error;
mod handle;
#[doc(hidden)]
pub mod host;
mod idle;
mod listener;
mod port;
mod prometheus;
mod routes;
mod run;
mod settings;
#[cfg(feature = "tls")]
mod tls;

pub use builder::{RunningServer, Server};
pub use error::{BoxError, Error, ErrorKind, HandlerResult, Result};
pub use handle::{ConnectionId, ServerHandle, Stats};
pub use port::Port;
pub use routes::RouteStats;
