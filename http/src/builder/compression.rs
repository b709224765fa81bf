use super::Server;

/// # Compression
impl Server {
    /// Whether to compress text that is sent with `end` or `json`, by brotli, gzip or deflate. On by default.
    #[doc(alias = "http_compression")]
    pub fn compression(mut self, enabled: bool) -> Self {
        self.settings.compression.enabled = enabled;
        self
    }

    /// From 1, the fastest and the default, to 9, the smallest.
    #[doc(alias = "http_compression_level")]
    pub fn compression_level(mut self, level: u32) -> Self {
        self.settings.compression.level = level;
        self
    }

    /// Shorter bodies are sent as they are. The default is 1 KiB.
    pub fn compression_min_length(mut self, bytes: usize) -> Self {
        self.settings.compression.min_length = bytes;
        self
    }
}
