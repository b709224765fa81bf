use std::path::PathBuf;

use crate::certificate::Version;

/// Options for a [`TestDb`](crate::TestDb).
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Builder {
    pub(crate) server: Option<PathBuf>,
    pub(crate) args: Vec<String>,
    pub(crate) tls: Option<Version>,
}

impl Builder {
    /// Runs this `mariadbd` or `mysqld`. The default is the one that `MAY_SWOOLE_TESTDB_SERVER` names, else `mariadbd`.
    pub fn server(mut self, binary: impl Into<PathBuf>) -> Self {
        self.server = Some(binary.into());
        self
    }

    /// Adds a server argument, such as `--innodb-flush-log-at-trx-commit=0`. It overrides our own.
    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    /// Offers TLS, with a certificate for the name `localhost` alone that [`ca_file`](crate::TestDb::ca_file) signs.
    pub fn tls(mut self) -> Self {
        self.tls = Some(Version::V3);
        self
    }

    /// Offers TLS with an X.509 v1 certificate, as many older servers do. No client can verify it.
    pub fn tls_v1(mut self) -> Self {
        self.tls = Some(Version::V1);
        self
    }

    /// Keeps a binary log, which a primary needs for [`replicate_from`](crate::TestDb::replicate_from).
    pub fn binlog(self) -> Self {
        self.arg("--log-bin=binlog").arg("--sync-binlog=0")
    }
}
