//! The server's settings: their defaults, their setters and their validation.

use std::time::Duration;

use crate::params::InputLimits;
use crate::{Error, Result, Server};

/// Hyper's own default, at which it parses headers without allocating.
pub(crate) const DEFAULT_MAX_HEADERS: usize = 100;

pub(crate) struct Settings {
    pub workers: usize,
    pub max_connections: usize,
    pub max_concurrency: Option<usize>,
    pub worker_max_concurrency: Option<usize>,
    pub max_wait_time: Duration,
    pub max_body_size: usize,
    pub max_header_size: usize,
    pub max_headers: usize,
    pub input_limits: InputLimits,
    pub request_timeout: Duration,
    pub send_timeout: Duration,
    pub idle_timeout: Option<Duration>,
    #[cfg(feature = "http2")]
    pub http2: bool,
    #[cfg(feature = "tls")]
    pub tls: Option<crate::tls::Files>,
    #[cfg(feature = "compression")]
    pub compression: crate::compression::Compression,
    #[cfg(feature = "static-files")]
    pub static_files: crate::static_files::StaticFiles,
    #[cfg(feature = "websocket")]
    pub websocket: crate::websocket::Config,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            workers: std::thread::available_parallelism().map_or(1, usize::from),
            max_connections: default_max_connections(),
            max_concurrency: None,
            worker_max_concurrency: None,
            max_wait_time: Duration::from_secs(3),
            max_body_size: 2 << 20,
            max_header_size: 64 << 10,
            max_headers: DEFAULT_MAX_HEADERS,
            input_limits: InputLimits { fields: 1000, depth: 64 },
            request_timeout: Duration::from_secs(60),
            send_timeout: Duration::from_secs(60),
            idle_timeout: None,
            #[cfg(feature = "http2")]
            http2: true,
            #[cfg(feature = "tls")]
            tls: None,
            #[cfg(feature = "compression")]
            compression: Default::default(),
            #[cfg(feature = "static-files")]
            static_files: Default::default(),
            #[cfg(feature = "websocket")]
            websocket: Default::default(),
        }
    }
}

/// The open-file limit, less a share for the application's own files and database connections.
fn default_max_connections() -> usize {
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
    (files - (files / 4).min(512)).min(100_000) as usize
}

impl Settings {
    pub fn validate(&self) -> Result<()> {
        const MANY: usize = 1 << 28;
        let counts = [
            ("workers", self.workers, 1..=4096),
            ("max_connections", self.max_connections, 1..=MANY),
            ("max_concurrency", self.max_concurrency.unwrap_or(1), 1..=MANY),
            ("worker_max_concurrency", self.worker_max_concurrency.unwrap_or(1), 1..=MANY),
            ("max_header_size", self.max_header_size, 256..=MANY),
            ("max_headers", self.max_headers, 1..=10_000),
            // Nested fields are read and dropped by recursion, on a coroutine's stack.
            ("max_input_nesting", self.input_limits.depth, 0..=128),
            #[cfg(feature = "compression")]
            ("compression_level", self.compression.level as usize, 1..=9),
            #[cfg(feature = "websocket")]
            ("push_buffer_size", self.websocket.buffer_size, 1..=MANY),
        ];
        if let Some((name, value, range)) = counts.into_iter().find(|(_, value, range)| !range.contains(value)) {
            return Err(Error::start(format_args!("{name} is {value}, but must be in {range:?}")));
        }
        let timeouts = [
            ("request_timeout", Some(self.request_timeout)),
            ("send_timeout", Some(self.send_timeout)),
            ("idle_timeout", self.idle_timeout),
            #[cfg(feature = "websocket")]
            ("push_timeout", Some(self.websocket.push_timeout)),
        ];
        match timeouts.into_iter().find(|(_, timeout)| *timeout == Some(Duration::ZERO)) {
            Some((name, _)) => Err(Error::start(format_args!("{name} must be longer than zero"))),
            None => Ok(()),
        }
    }
}

/// # Settings
impl Server {
    /// How many threads serve requests. The default is one for each core.
    #[doc(alias = "worker_num")]
    pub fn workers(mut self, count: usize) -> Self {
        self.settings.workers = count;
        self
    }

    /// Connections beyond this many are closed at once. The default is a little under the open-file limit.
    #[doc(alias = "max_connection")]
    pub fn max_connections(mut self, count: usize) -> Self {
        self.settings.max_connections = count;
        self
    }

    /// Requests beyond this many running handlers get a 503. The default is no limit but `co::max_coroutine`.
    pub fn max_concurrency(mut self, count: usize) -> Self {
        self.settings.max_concurrency = Some(count);
        self
    }

    /// Requests beyond this many running handlers on one worker wait their turn. The default is no limit.
    pub fn worker_max_concurrency(mut self, count: usize) -> Self {
        self.settings.worker_max_concurrency = Some(count);
        self
    }

    /// How long running requests may take to finish when the server stops. The default is 3 s.
    pub fn max_wait_time(mut self, time: Duration) -> Self {
        self.settings.max_wait_time = time;
        self
    }

    /// A larger request body gets a 413, and a larger WebSocket message ends its connection. The default is 2 MiB.
    #[doc(alias = "package_max_length")]
    pub fn max_body_size(mut self, bytes: usize) -> Self {
        self.settings.max_body_size = bytes;
        self
    }

    /// A request line and headers that are larger together get a 431. The default is 64 KiB.
    pub fn max_header_size(mut self, bytes: usize) -> Self {
        self.settings.max_header_size = bytes;
        self
    }

    /// A request with more headers gets a 431. The default is 100.
    pub fn max_headers(mut self, count: usize) -> Self {
        self.settings.max_headers = count;
        self
    }

    /// A query, a form or cookies with more fields get a 400. The default is 1000.
    pub fn max_input_vars(mut self, count: usize) -> Self {
        self.settings.input_limits.fields = count;
        self
    }

    /// A field's name with more pairs of brackets gets a 400. The default is 64.
    #[doc(alias = "max_input_nesting_level")]
    pub fn max_input_nesting(mut self, depth: usize) -> Self {
        self.settings.input_limits.depth = depth;
        self
    }

    /// How long a client has to send a request's head, and then again its body, before a 408. The default is 60 s.
    pub fn request_timeout(mut self, time: Duration) -> Self {
        self.settings.request_timeout = time;
        self
    }

    /// A client that takes none of its reply for this long is dropped. The default is 60 s.
    pub fn send_timeout(mut self, time: Duration) -> Self {
        self.settings.send_timeout = time;
        self
    }

    /// Closes connections that have been silent this long, but never under a request. By default they stay.
    #[doc(alias = "heartbeat_idle_time")]
    pub fn idle_timeout(mut self, time: Duration) -> Self {
        self.settings.idle_timeout = Some(time);
        self
    }

    /// Whether to speak HTTP/2 to clients that ask for it, by ALPN or by prior knowledge. On by default.
    #[cfg(feature = "http2")]
    #[doc(alias = "open_http2_protocol")]
    pub fn http2(mut self, enabled: bool) -> Self {
        self.settings.http2 = enabled;
        self
    }
}
