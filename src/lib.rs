//! Swoole's coroutines, MySQL pool and HTTP server for Rust. The [`guide`] is the manual.

#[cfg(all(doctest, feature = "pool", feature = "http"))]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(feature = "http")]
pub use may_swoole_http as http;
#[cfg(feature = "generic-pool")]
pub use may_swoole_pool_macros::with_conn;
#[cfg(feature = "redis")]
pub use may_swoole_redis as redis;
pub use may_swoole_runtime as co;
#[cfg(feature = "server")]
pub use may_swoole_server as server;

/// The MySQL pool, and in [`pool::generic`] the same pool for any other kind of connection.
#[cfg(feature = "generic-pool")]
pub mod pool {
    #[cfg(feature = "pool")]
    pub use may_swoole_mysql::*;
    pub use may_swoole_pool::{self as generic, BoxError, Error, ErrorKind, Result, Timing};
}

/// The manual.
pub mod guide {
    #[cfg(all(feature = "pool", feature = "http", feature = "redis"))]
    #[doc = include_str!("../docs/porting.md")]
    pub mod porting {}
    #[doc = include_str!("../docs/runtime.md")]
    pub mod runtime {}
    #[doc = include_str!("../docs/hooks.md")]
    pub mod hooks {}
    #[cfg(feature = "http")]
    #[doc = include_str!("../docs/http.md")]
    pub mod http {}
    #[cfg(feature = "http")]
    #[doc = include_str!("../docs/routing.md")]
    pub mod routing {}
    #[cfg(feature = "http")]
    #[doc = include_str!("../docs/server.md")]
    pub mod server {}
    #[cfg(feature = "server")]
    #[doc = include_str!("../docs/tcp.md")]
    pub mod tcp {}
    #[cfg(feature = "websocket")]
    #[doc = include_str!("../docs/websocket.md")]
    pub mod websocket {}
    #[cfg(feature = "pool")]
    #[doc = include_str!("../docs/pool.md")]
    pub mod pool {}
    #[cfg(feature = "redis")]
    #[doc = include_str!("../docs/redis.md")]
    pub mod redis {}
    #[cfg(feature = "pool")]
    #[doc = include_str!("../docs/operations.md")]
    pub mod operations {}
    #[cfg(feature = "pool")]
    #[doc = include_str!("../docs/rows.md")]
    pub mod rows {}
    #[cfg(feature = "pool")]
    #[doc = include_str!("../docs/sql.md")]
    pub mod sql {}
    #[cfg(feature = "pool")]
    #[doc = include_str!("../docs/testing.md")]
    pub mod testing {}
    #[cfg(feature = "pool")]
    #[doc = include_str!("../docs/with_conn.md")]
    pub mod with_conn {}
}
