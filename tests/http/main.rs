//! The HTTP and WebSocket server, through real sockets and real clients.

#[cfg(all(feature = "multipart", feature = "websocket"))]
mod browser;
#[cfg(feature = "compression")]
mod compression;
mod curl;
mod errors;
mod failures;
mod fields;
mod framing;
#[cfg(feature = "http2")]
mod http2;
mod lifecycle;
mod limits;
mod middleware;
#[cfg(feature = "multipart")]
mod multipart;
mod observing;
mod process;
mod responses;
mod routing;
#[cfg(feature = "static-files")]
mod static_files;
mod streaming;
mod support;
mod targets;
#[cfg(all(feature = "http-tls", feature = "http2"))]
mod tls;
mod uploads;
#[cfg(feature = "websocket")]
mod websocket;
#[cfg(feature = "websocket")]
mod websocket_frames;
#[cfg(feature = "websocket")]
mod websocket_routes;
#[cfg(feature = "pool")]
mod with_pool;
