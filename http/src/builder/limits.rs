use std::time::Duration;

use super::Server;

/// # Limits
impl Server {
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

    /// A larger request body gets a 413, and a larger WebSocket message ends its connection. The default is 2 MiB.
    #[doc(alias = "package_max_length")]
    pub fn max_body_size(mut self, bytes: usize) -> Self {
        self.settings.max_body_size = bytes;
        self
    }

    /// How much memory the request bodies and incoming WebSocket messages of this port may take together.
    ///
    /// An upload past it waits or gets a 503. The default is 256 MiB, or 4 times `max_body_size` if that is more.
    pub fn max_body_memory(mut self, bytes: usize) -> Self {
        self.settings.max_body_memory = Some(bytes);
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
