use std::time::{Duration, SystemTime};

pub use ::cookie::SameSite;
use ::cookie::time;
use http::HeaderValue;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Error, Result};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A cookie for [`Response::cookie`](crate::Response::cookie). An empty value deletes it, as in PHP.
#[derive(Clone)]
#[must_use]
pub struct Cookie {
    inner: ::cookie::Cookie<'static>,
    // Kept as given until they are checked: the library would cut a bad one short without a word.
    path: Option<String>,
    domain: Option<String>,
}

impl Cookie {
    /// A cookie whose value is percent-encoded, so that any text comes back as it was set.
    pub fn new(name: impl Into<String>, value: impl AsRef<str>) -> Self {
        Self::raw(name, utf8_percent_encode(value.as_ref(), ESCAPED).to_string())
    }

    /// A cookie whose value is sent as given: Swoole's `rawcookie`.
    pub fn raw(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { inner: ::cookie::Cookie::new(name.into(), value.into()), path: None, domain: None }
    }

    /// Keeps the cookie for this long. Without it, or [`expires`](Self::expires), it lasts for the browser's session.
    pub fn max_age(mut self, age: Duration) -> Self {
        self.inner.set_max_age(time::Duration::try_from(age).unwrap_or(time::Duration::MAX));
        self
    }

    /// Keeps the cookie until this time.
    pub fn expires(mut self, at: SystemTime) -> Self {
        let since_epoch = at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let since_epoch = time::Duration::try_from(since_epoch).unwrap_or(time::Duration::MAX);
        self.inner.set_expires(time::OffsetDateTime::UNIX_EPOCH.saturating_add(since_epoch));
        self
    }

    /// Sends the cookie only for this path and those below it.
    pub fn path(mut self, path: impl Into<String>) -> Self {
        self.path = Some(path.into());
        self
    }

    /// Sends the cookie to this domain and its subdomains.
    pub fn domain(mut self, domain: impl Into<String>) -> Self {
        self.domain = Some(domain.into());
        self
    }

    /// Sends the cookie over HTTPS only.
    pub fn secure(mut self) -> Self {
        self.inner.set_secure(true);
        self
    }

    /// Hides the cookie from scripts.
    pub fn http_only(mut self) -> Self {
        self.inner.set_http_only(true);
        self
    }

    /// Says whether requests from other sites carry the cookie.
    pub fn same_site(mut self, policy: SameSite) -> Self {
        self.inner.set_same_site(policy);
        self
    }

    /// Keeps a separate cookie for each embedding site.
    pub fn partitioned(mut self) -> Self {
        self.inner.set_partitioned(true);
        self
    }

    pub(crate) fn into_header(self) -> Result<HeaderValue> {
        let Self { inner: mut cookie, path, domain } = self;
        let breaks_out = |c: char| c.is_control() || matches!(c, ';' | ',' | ' ');
        let faults = [
            ("name", cookie.name().is_empty() || cookie.name().contains(|c| c == '=' || breaks_out(c))),
            ("value", cookie.value().contains(breaks_out)),
            ("path", path.as_ref().is_some_and(|path| path.contains(breaks_out))),
            ("domain", domain.as_ref().is_some_and(|domain| domain.contains(breaks_out))),
        ];
        if let Some((part, _)) = faults.iter().find(|(_, faulty)| *faulty) {
            return Err(Error::invalid_reply(format_args!("cookie {:?} has an illegal {part}", cookie.name())));
        }
        if let Some(path) = path {
            cookie.set_path(path);
        }
        if let Some(domain) = domain {
            cookie.set_domain(domain);
        }
        if cookie.value().is_empty() {
            cookie.make_removal();
        }
        HeaderValue::from_bytes(cookie.to_string().as_bytes()).map_err(Error::invalid_reply)
    }
}
