//! The result of parsing.

use std::{fmt, path::PathBuf};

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

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Address::Tcp { host, port } => write!(f, "{host}:{port}"),
            Address::Unix(path) => path.display().fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum TlsMode {
    #[default]
    Disabled,
    /// Encrypt, but accept any certificate.
    Required,
    /// Check the certificate's chain, but not its name.
    VerifyCa,
    /// Check the certificate's chain and name.
    VerifyIdentity,
}
