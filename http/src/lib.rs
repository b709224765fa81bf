//! Swoole's HTTP and WebSocket server. Connections are cheap tasks on a worker, and each request gets a coroutine.
//!
//! ```no_run
//! use may_swoole_http::Server;
//!
//! Server::new("127.0.0.1:9501")
//!     .on_request(|request, response| {
//!         let name = request.query().get("name").unwrap_or("world");
//!         Ok(response.json(&["hello", name])?)
//!     })
//!     .start()?;
//! # Ok::<(), may_swoole_http::Error>(())
//! ```

mod budget;
mod builder;
mod connection;
mod error;
mod handle;
mod request;
mod response;
mod router;
mod settings;
mod testing;
pub mod tower;
#[cfg(feature = "websocket")]
mod websocket;

pub use bytes::Bytes;
pub use http::{HeaderMap, Method, Uri, Version};
pub use may_swoole_server::{ConnectionId, RouteStats, Stats};

pub use builder::{RunningServer, Server};
pub use error::{BoxError, Error, ErrorKind, HandlerResult, Result};
#[cfg(feature = "websocket")]
pub use handle::Message;
pub use handle::ServerHandle;
pub use request::{Param, Params, Request, Upload};
pub use response::{Cookie, Response, SameSite};
pub use router::{Failure, Next, Router};
pub use testing::{TestClient, TestReply, TestRequest};
#[cfg(feature = "websocket")]
pub use websocket::{Connection, WebSocket};

/// A port that speaks plain TCP, for [`Server::listen`]. Its callbacks get this crate's [`ServerHandle`].
pub type TcpPort = may_swoole_server::TcpPortFor<ServerHandle>;
