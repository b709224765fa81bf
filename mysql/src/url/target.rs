//! The result of parsing.

use std::{fmt, path::PathBuf, time::Duration};

use super::TlsMode;

/// Where and how to connect. It has no `Debug`, so that the password cannot print.
#[derive(Clone)]
pub(crate) struct Target {
    /// In the order given; never empty.
    pub addresses: Vec<Address>,
    /// Empty if none was given.
    pub user: String,
    pub password: String,
    pub database: Option<String>,
    /// `utf8mb4`, `utf8mb3` or `utf8`. Also set by a collation alone.
    pub charset: Option<String>,
    /// A collation of `charset`, of ASCII letters, digits and underscores only.
    pub collation: Option<String>,
    pub tls: TlsMode,
    #[cfg_attr(not(any(feature = "tls", test)), expect(dead_code, reason = "only TLS reads it"))]
    pub ca_file: Option<PathBuf>,
    pub tuning: Tuning,
}

/// The builder's settings that a URL has given.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tuning {
    pub max_size: Option<usize>,
    pub acquire_timeout: Option<Duration>,
    pub connect_timeout: Option<Duration>,
    pub query_timeout: Option<Duration>,
    pub emulate_prepares: Option<bool>,
    /// An offset or a name, with no character that needs quoting.
    pub time_zone: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    /// An IPv6 `host` has no brackets.
    Tcp {
        host: String,
        port: u16,
    },
    Unix(PathBuf),
}

impl Address {
    pub fn is_this_machine(&self) -> bool {
        match self {
            Address::Tcp { host, .. } => matches!(host.as_str(), "localhost" | "127.0.0.1" | "::1"),
            Address::Unix(_) => true,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Address::Tcp { host, port } => write!(f, "{host}:{port}"),
            Address::Unix(path) => path.display().fmt(f),
        }
    }
}
