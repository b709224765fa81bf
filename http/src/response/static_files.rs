//! Serves the files under `document_root`. Any other request goes on to the handler.

use std::fs::{File, Metadata};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::time::UNIX_EPOCH;

use http::header::{
    ACCEPT_RANGES, CONTENT_RANGE, CONTENT_TYPE, ETAG, IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE,
    IF_UNMODIFIED_SINCE, LAST_MODIFIED, RANGE, UPGRADE,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, Method, StatusCode};
use httpdate::HttpDate;
use may_swoole_runtime::host;
use may_swoole_server::{Error, Result};

use super::body::{Body, Reply, content_type_of, open_file};

#[derive(Default)]
pub(crate) struct StaticFiles {
    pub root: Option<PathBuf>,
    pub locations: Vec<PathBuf>,
    pub index_files: Vec<String>,
}

impl StaticFiles {
    pub fn validate(&self) -> Result<()> {
        let Some(root) = &self.root else { return Ok(()) };
        let readable = root.read_dir().map(drop);
        readable.map_err(|error| Error::start(format_args!("cannot use document_root {}: {error}", root.display())))
    }

    /// Looks on the worker's own thread: a cached lookup costs less than the trip to another.
    ///
    /// A reply with an error's status has no body: the error hook writes that.
    pub fn reply(&self, head: &Parts) -> Option<Reply> {
        let root = self.root.as_ref().filter(|_| matches!(head.method, Method::GET | Method::HEAD))?;
        if head.headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket")) {
            return None;
        }
        let decoded = percent_encoding::percent_decode_str(head.uri.path()).decode_utf8().ok()?;
        let relative = Path::new(decoded.trim_start_matches('/'));
        let is_located = self.locations.is_empty() || self.locations.iter().any(|path| relative.starts_with(path));
        if !is_located || !is_public(relative) {
            return None;
        }
        let path = root.join(relative);
        let serve = |path: &Path| {
            match open_file(&resolve_within(root, path)?) {
                Ok((file, metadata)) => file_reply(head, path, file, &metadata),
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => None,
                // The handler would answer 404, which a cache may keep.
                Err(error) => {
                    host::warn(format_args!("cannot open {path:?}: {error}"));
                    http::Response::builder().status(StatusCode::SERVICE_UNAVAILABLE).body(Body::EMPTY).ok()
                }
            }
        };
        if decoded.ends_with('/') {
            self.index_files.iter().find_map(|name| serve(&path.join(name)))
        } else {
            serve(&path)
        }
    }
}

fn is_public(relative: &Path) -> bool {
    relative
        .components()
        .all(|part| matches!(part, Component::Normal(name) if !name.as_encoded_bytes().starts_with(b".")))
}

/// `path` with links resolved, if it is still a public file of `root`.
fn resolve_within(root: &Path, path: &Path) -> Option<PathBuf> {
    if !path.is_file() {
        return None;
    }
    // The root is resolved each time, because a deployment may repoint a link to it.
    let real = path.canonicalize().ok()?;
    real.strip_prefix(root.canonicalize().ok()?).ok().filter(|relative| is_public(relative))?;
    Some(real)
}

/// The entity tags on all lines of a header. `None` if there is no such line.
fn listed_tags(request: &HeaderMap, name: HeaderName) -> Option<impl Iterator<Item = &[u8]>> {
    let lines = request.contains_key(&name).then(|| request.get_all(name))?;
    Some(lines.into_iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii))
}

fn file_reply(head: &Parts, path: &Path, file: File, metadata: &Metadata) -> Option<Reply> {
    let request = &head.headers;
    let asked = |name: HeaderName| request.get(name).and_then(|value| value.to_str().ok());
    let size = metadata.len();
    let modified = metadata.modified().ok()?.clamp(UNIX_EPOCH, std::time::SystemTime::now());
    let etag = format!(
        "\"{:x}-{size:x}\"",
        metadata.modified().ok()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()
    );
    let modified = HttpDate::from(modified);
    let reply = http::Response::builder().header(LAST_MODIFIED, modified.to_string()).header(ETAG, &etag);

    // In the order of RFC 9110, section 13.2.2.
    let date = |name| asked(name).and_then(|date| date.parse::<HttpDate>().ok());
    let is_expected = match listed_tags(request, IF_MATCH) {
        Some(mut tags) => tags.any(|tag| tag == b"*" || tag == etag.as_bytes()),
        None => date(IF_UNMODIFIED_SINCE).is_none_or(|since| modified <= since),
    };
    if !is_expected {
        return reply.status(StatusCode::PRECONDITION_FAILED).body(Body::EMPTY).ok();
    }
    let is_fresh = match listed_tags(request, IF_NONE_MATCH) {
        Some(mut tags) => tags.any(|tag| tag == b"*" || tag.strip_prefix(b"W/").unwrap_or(tag) == etag.as_bytes()),
        None => date(IF_MODIFIED_SINCE).is_some_and(|since| modified <= since),
    };
    if is_fresh {
        return reply.status(StatusCode::NOT_MODIFIED).body(Body::EMPTY).ok();
    }

    let reply = reply.header(CONTENT_TYPE, content_type_of(path)).header(ACCEPT_RANGES, "bytes");
    let is_same_file = asked(IF_RANGE).is_none_or(|known| known == etag || known == modified.to_string());
    // A range that is malformed, or one of several, is answered with the whole file.
    let range =
        asked(RANGE).filter(|range| head.method == Method::GET && is_same_file && size > 0 && !range.contains(','));
    let range = range.and_then(|range| http_range_header::parse_range_header(range).ok());
    let (reply, body) = match range.map(|range| range.validate(size)) {
        None => (reply, Body::file(file, 0, size).ok()?),
        Some(Ok(ranges)) => {
            let (first, last) = ranges.into_iter().next()?.into_inner();
            let reply = reply.status(StatusCode::PARTIAL_CONTENT);
            (
                reply.header(CONTENT_RANGE, format!("bytes {first}-{last}/{size}")),
                Body::file(file, first, last - first + 1).ok()?,
            )
        }
        Some(Err(_)) => (
            reply.status(StatusCode::RANGE_NOT_SATISFIABLE).header(CONTENT_RANGE, format!("bytes */{size}")),
            Body::EMPTY,
        ),
    };
    reply.body(body).ok()
}
