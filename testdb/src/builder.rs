use std::{io, path::PathBuf};

use crate::TestDb;

/// Options for a [`TestDb`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Builder {
    pub(crate) server: Option<PathBuf>,
    pub(crate) args: Vec<String>,
    pub(crate) tls: bool,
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

    /// Offers TLS, with a certificate for the name `localhost` alone that [`TestDb::ca_file`] signs.
    pub fn tls(mut self) -> Self {
        self.tls = true;
        self
    }

    /// Keeps a binary log, which a primary needs for [`TestDb::replicate_from`].
    pub fn binlog(self) -> Self {
        self.arg("--log-bin=binlog").arg("--sync-binlog=0")
    }

    /// Starts the server and blocks until it answers.
    ///
    /// # Panics
    /// Where [`try_start`](Self::try_start) fails.
    #[track_caller]
    pub fn start(self) -> TestDb {
        match self.try_start() {
            Ok(db) => db,
            Err(error) => panic!("{error}"),
        }
    }

    /// Starts the server and blocks until it answers.
    ///
    /// # Errors
    /// If no server is installed or it does not start. The message holds the errors in its log.
    pub fn try_start(self) -> io::Result<TestDb> {
        TestDb::create(self)
    }
}
