//! Compresses whole replies for the clients that accept it.

use std::io::{self, Read};

use http::header::{ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_RANGE, CONTENT_TYPE, ETAG, VARY};
use http::{HeaderName, HeaderValue};
use memchr::memmem;

use super::body::{Body, Reply};

/// Larger bodies are compressed on another thread, so that the worker's other requests do not wait.
const INLINE_LIMIT: usize = 128 * 1024;
/// Brotli's window is 2 to this power.
const BROTLI_WINDOW: u32 = 18;
/// Headers that compression would make untrue.
static ABOUT_THE_BYTES: [HeaderName; 5] = [
    CONTENT_ENCODING,
    CONTENT_RANGE,
    HeaderName::from_static("content-digest"),
    HeaderName::from_static("content-md5"),
    HeaderName::from_static("repr-digest"),
];

#[derive(Clone, Copy)]
pub(crate) struct Compression {
    pub enabled: bool,
    pub level: u32,
    pub min_length: usize,
}

impl Default for Compression {
    fn default() -> Self {
        Self { enabled: true, level: 1, min_length: 1024 }
    }
}

#[derive(Clone, Copy)]
enum Coding {
    Deflate,
    Gzip,
    Brotli,
}

impl Coding {
    /// The coding that `Accept-Encoding` weighs highest. Among equals, the one that compresses best.
    fn negotiate(accepted: &str) -> Option<Self> {
        let weight_of = |name: &str| {
            accepted.split(',').find_map(|item| {
                let (coding, weight) = item.split_once(';').unwrap_or((item, "q=1"));
                let weight = weight.split_once('=').and_then(|(_, weight)| weight.trim().parse().ok());
                coding.trim().eq_ignore_ascii_case(name).then_some(weight.unwrap_or(0.0_f32))
            })
        };
        [Self::Deflate, Self::Gzip, Self::Brotli]
            .into_iter()
            .filter_map(|coding| Some((coding, weight_of(coding.name()).or_else(|| weight_of("*"))?)))
            .filter(|(_, weight)| *weight > 0.0)
            .max_by(|(_, a), (_, b)| a.total_cmp(b))
            .map(|(coding, _)| coding)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Deflate => "deflate",
            Self::Gzip => "gzip",
            Self::Brotli => "br",
        }
    }

    fn encode(self, plain: &[u8], level: u32) -> io::Result<Vec<u8>> {
        let mut encoded = Vec::new();
        match self {
            Self::Deflate => {
                flate2::bufread::ZlibEncoder::new(plain, flate2::Compression::new(level)).read_to_end(&mut encoded)
            }
            Self::Gzip => {
                flate2::bufread::GzEncoder::new(plain, flate2::Compression::new(level)).read_to_end(&mut encoded)
            }
            Self::Brotli => brotli::CompressorReader::new(plain, plain.len().min(INLINE_LIMIT), level, BROTLI_WINDOW)
                .read_to_end(&mut encoded),
        }?;
        Ok(encoded)
    }
}

impl Compression {
    pub fn applies_to(&self, reply: &Reply) -> bool {
        let has = |name: HeaderName, mark: &str| {
            reply.headers().get_all(name).iter().any(|line| memmem::find(line.as_bytes(), mark.as_bytes()).is_some())
        };
        self.enabled
            && matches!(reply.body(), Body::Full(body) if body.len() >= self.min_length.max(1))
            && ["text/", "json", "xml", "javascript", "wasm"].iter().any(|mark| has(CONTENT_TYPE, mark))
            && !ABOUT_THE_BYTES.iter().any(|name| reply.headers().contains_key(name))
            && !has(CACHE_CONTROL, "no-transform")
    }

    pub async fn compress(self, mut reply: Reply, accepted: Option<HeaderValue>) -> Reply {
        reply.headers_mut().append(VARY, HeaderValue::from_static("accept-encoding"));
        let coding = accepted.and_then(|accepted| Coding::negotiate(accepted.to_str().ok()?));
        let (Some(coding), Body::Full(plain)) = (coding, reply.body()) else { return reply };
        let (length, plain) = (plain.len(), plain.clone());
        let encode = move || coding.encode(&plain, self.level).ok();
        let encoded =
            if length <= INLINE_LIMIT { encode() } else { tokio::task::spawn_blocking(encode).await.ok().flatten() };
        if let Some(encoded) = encoded.filter(|encoded| encoded.len() < length) {
            reply.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static(coding.name()));
            // A strong tag and ranges promise the very bytes that the handler wrote.
            reply.headers_mut().remove(ACCEPT_RANGES);
            if let Some(tag) = reply.headers_mut().get_mut(ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"))
                && let Ok(weak) = HeaderValue::from_bytes(&[b"W/", tag.as_bytes()].concat())
            {
                *tag = weak;
            }
            *reply.body_mut() = Body::Full(encoded.into());
        }
        reply
    }
}
