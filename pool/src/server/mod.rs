//! One database server as the pool sees it: its connections, what is known of its statements, and its counters.

mod activity;
mod connector;
mod kill;
mod link;
mod setup;
mod statements;
mod upkeep;

use std::{sync::Arc, time::Duration};

pub(crate) use connector::Connector;
pub(crate) use link::Link;
pub(crate) use statements::{Protocol, Request, Statement};

use crate::{BoxError, generic};

pub(crate) type Server = generic::Pool<Connector>;
pub(crate) type Lease = generic::Lease<Connector>;
pub(crate) type CredentialsCallback = dyn Fn() -> Result<(String, String), BoxError> + Send + Sync;

/// The settings that only MySQL has. [`Builder`](crate::Builder) documents them.
#[derive(Clone)]
pub(crate) struct Options {
    pub query_timeout: Duration,
    pub slow_query_warning: Duration,
    pub statement_cache_size: usize,
    pub shared_reads: bool,
    pub always_reset: bool,
    pub init: Vec<String>,
    pub credentials: Option<Arc<CredentialsCallback>>,
}
