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

mod body;
mod callback;
#[cfg(feature = "compression")]
mod compression;
mod connection;
mod cookie;
mod error;
mod exchange;
mod form;
mod handle;
mod link;
mod listener;
mod outgoing;
mod params;
mod request;
mod response;
mod server;
mod service;
mod settings;
mod socket;
#[cfg(feature = "static-files")]
mod static_files;
mod supervisor;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "websocket")]
mod websocket;
mod worker;

pub use bytes::Bytes;
pub use http::{HeaderMap, Method, Uri, Version};

pub use self::cookie::{Cookie, SameSite};
pub use error::{BoxError, Error, ErrorKind, HandlerResult, Result};
pub use form::Upload;
pub use handle::{ServerHandle, Stats};
pub use params::{Param, Params};
pub use request::Request;
pub use response::Response;
pub use server::{RunningServer, Server};
#[cfg(feature = "websocket")]
pub use websocket::{ConnectionId, Message};
