//! Where Redis is and how to log in, from a URL as people write it.

mod options;
mod syntax;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use redis::RedisConnectionInfo;
pub(crate) use syntax::parse;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    Tcp(Arc<str>, u16),
    Unix(Arc<Path>),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) enum Mode {
    #[default]
    Single,
    /// The addresses are those of sentinels, which know the primary of this name.
    Sentinel(String),
    /// The addresses are those of some of the nodes.
    Cluster,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct TlsOptions {
    pub skips_verification: bool,
    pub ca_file: Option<PathBuf>,
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

#[derive(Debug, Default)]
pub(crate) struct Target {
    pub mode: Mode,
    /// Never empty.
    pub addresses: Vec<Address>,
    pub login: RedisConnectionInfo,
    pub sentinel_login: RedisConnectionInfo,
    pub tls: Option<TlsOptions>,
    pub connect_timeout: Option<Duration>,
    pub command_timeout: Option<Duration>,
}

/// Names the server in errors and metrics.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.addresses.iter().map(Address::to_string)).join(","))?;
        if let Mode::Sentinel(name) = &self.mode {
            write!(f, "/{name}")?;
        }
        match self.login.db() {
            0 => Ok(()),
            database => write!(f, "/{database}"),
        }
    }
}
