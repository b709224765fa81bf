//! One database server as the pool sees it: its connections, what is known of its statements, and its counters.

mod activity;
mod catalog;
mod connect;
mod facts;
mod kill;
mod login;
mod reset;
mod schedule;
mod setup;
mod upkeep;

use std::{sync::Arc, time::Duration};

pub(crate) use connect::MysqlManager;
pub(crate) use facts::is_passing;
pub(crate) use kill::fill_past_spare;

use crate::{BoxError, Result};

pub(crate) type Server = may_swoole_pool::Pool<MysqlManager>;
pub(crate) type Lease = may_swoole_pool::driver::Lease<MysqlManager>;
pub(crate) type CredentialsCallback = dyn Fn() -> Result<(String, String), BoxError> + Send + Sync;

/// The settings that only MySQL has. [`Builder`](crate::Builder) documents them.
#[derive(Clone)]
pub(crate) struct Options {
    pub query_timeout: Duration,
    pub slow_query_warning: Duration,
    pub statement_cache_size: usize,
    pub emulate_prepares: bool,
    pub shared_reads: bool,
    pub always_reset: bool,
    pub session_tracking: bool,
    pub init: Vec<String>,
    pub credentials: Option<Arc<CredentialsCallback>>,
}
