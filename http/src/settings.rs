//! The settings and callbacks of one HTTP port, with their defaults and their validation.

use std::time::Duration;

use may_swoole_server::host::{MANY, check_counts, check_timeouts};
use may_swoole_server::{Error, Result};

use crate::budget;
use crate::request::InputLimits;
use crate::router::Plan;
use crate::tower::Wrap;

/// Hyper's own default, at which it parses headers without allocating.
pub(crate) const DEFAULT_MAX_HEADERS: usize = 100;

pub(crate) struct Settings {
    pub plan: Plan,
    pub layers: Vec<Wrap>,
    pub access_log: bool,
    pub trusted_proxies: Vec<String>,
    pub client_ip_header: Option<String>,
    pub max_concurrency: Option<usize>,
    pub worker_max_concurrency: Option<usize>,
    pub max_body_size: usize,
    pub max_body_memory: Option<usize>,
    pub max_header_size: usize,
    pub max_headers: usize,
    pub input_limits: InputLimits,
    pub request_timeout: Duration,
    pub send_timeout: Duration,
    pub idle_timeout: Option<Duration>,
    #[cfg(feature = "http2")]
    pub http2: bool,
    #[cfg(feature = "compression")]
    pub compression: crate::response::compression::Compression,
    #[cfg(feature = "static-files")]
    pub static_files: crate::response::static_files::StaticFiles,
    #[cfg(feature = "websocket")]
    pub push_buffer_size: usize,
    #[cfg(feature = "websocket")]
    pub push_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            plan: Plan::default(),
            layers: Vec::new(),
            access_log: false,
            trusted_proxies: Vec::new(),
            client_ip_header: None,
            max_concurrency: None,
            worker_max_concurrency: None,
            max_body_size: 2 << 20,
            max_body_memory: None,
            max_header_size: 64 << 10,
            max_headers: DEFAULT_MAX_HEADERS,
            input_limits: InputLimits { fields: 1000, depth: 64 },
            request_timeout: Duration::from_secs(60),
            send_timeout: Duration::from_secs(60),
            idle_timeout: None,
            #[cfg(feature = "http2")]
            http2: true,
            #[cfg(feature = "compression")]
            compression: Default::default(),
            #[cfg(feature = "static-files")]
            static_files: Default::default(),
            #[cfg(feature = "websocket")]
            push_buffer_size: 2 << 20,
            #[cfg(feature = "websocket")]
            push_timeout: Duration::from_secs(5),
        }
    }
}

impl Settings {
    fn least_body_memory(&self) -> usize {
        self.max_body_size.saturating_mul(budget::LEAST_BODIES)
    }

    pub fn body_memory(&self) -> usize {
        self.max_body_memory.unwrap_or(self.least_body_memory().max(budget::DEFAULT_SIZE))
    }

    #[cfg(feature = "websocket")]
    pub fn websocket_limits(&self) -> crate::websocket::Limits {
        crate::websocket::Limits {
            buffer_size: self.push_buffer_size,
            push_timeout: self.push_timeout,
            max_message_size: self.max_body_size,
            message_timeout: self.request_timeout,
            idle_timeout: self.idle_timeout,
        }
    }

    pub fn validate(&self) -> Result<()> {
        let counts = [
            ("max_concurrency", self.max_concurrency.unwrap_or(1), 1..=MANY),
            ("worker_max_concurrency", self.worker_max_concurrency.unwrap_or(1), 1..=MANY),
            ("max_header_size", self.max_header_size, 256..=MANY),
            ("max_headers", self.max_headers, 1..=10_000),
            // Nested fields are read and dropped by recursion, on a coroutine's stack.
            ("max_input_nesting", self.input_limits.depth, 0..=128),
            #[cfg(feature = "compression")]
            ("compression_level", self.compression.level as usize, 1..=9),
            #[cfg(feature = "websocket")]
            ("push_buffer_size", self.push_buffer_size, 1..=MANY),
        ];
        check_counts(counts)?;
        if self.body_memory() < self.least_body_memory() {
            let times = budget::LEAST_BODIES;
            return Err(Error::start(format_args!("max_body_memory must be at least {times} times max_body_size")));
        }
        let timeouts = [
            ("request_timeout", Some(self.request_timeout)),
            ("send_timeout", Some(self.send_timeout)),
            ("idle_timeout", self.idle_timeout),
            #[cfg(feature = "websocket")]
            ("push_timeout", Some(self.push_timeout)),
        ];
        check_timeouts(timeouts)?;
        #[cfg(feature = "static-files")]
        self.static_files.validate()?;
        Ok(())
    }
}
