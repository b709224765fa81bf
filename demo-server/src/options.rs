use std::num::NonZeroUsize;
use std::thread;

use clap::Parser;
use may_swoole::co::Hooks;

use crate::engine::Engine;

/// A small service on may_swoole: users and transfers in MySQL, with metrics and a live dashboard.
#[derive(Parser)]
#[command(version)]
pub struct Options {
    /// The address to serve on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9501")]
    pub listen: String,
    /// Such as mysql://user:password@host:3306/database. Without it, a private MariaDB is started and seeded
    #[arg(long, value_name = "URL", env = "DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    /// Such as redis://127.0.0.1:6379. Without it, /cached/random answers 503
    #[arg(long, value_name = "URL", env = "REDIS_URL", hide_env_values = true)]
    redis_url: Option<String>,
    /// Create and fill the table `users` if it is missing
    #[arg(long)]
    pub seed: bool,
    /// The most database connections, for all workers together
    #[arg(long, value_name = "N", default_value = "64")]
    pub pool_size: NonZeroUsize,
    /// Worker threads [default: the cores]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// How long a request may wait for a connection [default: the library's]
    #[arg(long, value_name = "N")]
    pub acquire_timeout_ms: Option<u64>,
    /// How long a statement may run [default: the library's]
    #[arg(long, value_name = "N")]
    pub query_timeout_ms: Option<u64>,
    /// Turn on all hooks in the native engine, to measure what they cost
    #[arg(long)]
    hooks: bool,
    /// The HTTP server that runs the handlers
    #[arg(long, default_value = "native")]
    pub engine: Engine,
}

impl Options {
    pub fn database_url(&self) -> Option<&str> {
        self.database_url.as_deref().filter(|url| !url.is_empty())
    }

    pub fn redis_url(&self) -> Option<&str> {
        self.redis_url.as_deref().filter(|url| !url.is_empty())
    }

    pub fn hooks(&self) -> Hooks {
        if self.hooks { Hooks::ALL } else { Hooks::empty() }
    }

    pub fn workers(&self) -> usize {
        self.workers.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }
}
