//! Finds the server's binary, and knows how MariaDB's command line differs from MySQL's.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

const SERVER_VARIABLE: &str = "MAY_SWOOLE_TESTDB_SERVER";

pub(crate) struct Flavor {
    pub(crate) server: PathBuf,
    pub(crate) is_mariadb: bool,
}

impl Flavor {
    pub(crate) fn find(chosen: Option<PathBuf>) -> io::Result<Self> {
        let from_environment = env::var_os(SERVER_VARIABLE).filter(|name| !name.is_empty());
        let name = chosen.or(from_environment.map(PathBuf::from)).unwrap_or("mariadbd".into());
        let server = locate(&name, None).ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::NotFound,
                format!(
                    "no database server {name:?}: install MariaDB (on Debian, mariadb-server-core and \
                     mariadb-client-core), or set {SERVER_VARIABLE} to the path of a mariadbd or mysqld"
                ),
            )
        })?;
        let version = Command::new(&server).args(["--no-defaults", "--version"]).output()?.stdout;
        Ok(Self { server, is_mariadb: String::from_utf8_lossy(&version).contains("MariaDB") })
    }

    /// The program and arguments that fill a new data folder.
    pub(crate) fn installer(&self, folder: &Path) -> io::Result<(PathBuf, Vec<String>)> {
        let mut args = self.storage_args(folder);
        args.push("--innodb-flush-method=nosync".into());
        if !self.is_mariadb {
            args.extend(["--initialize-insecure", "--user=root"].map(String::from));
            return Ok((self.server.clone(), args));
        }
        args.extend(
            [
                "--auth-root-authentication-method=socket",
                "--auth-root-socket-user=root",
                "--skip-test-db",
                "--debug-no-sync",
            ]
            .map(String::from),
        );
        let beside_server = self.server.with_file_name("../bin");
        let installer = locate("mariadb-install-db".as_ref(), Some(beside_server))
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "mariadb-install-db is not installed"))?;
        Ok((installer, args))
    }

    pub(crate) fn server_args(&self, folder: &Path) -> Vec<String> {
        let mut args = self.storage_args(folder);
        args.extend(
            [
                // Lets root run the server. For anyone else it is ignored.
                "--user=root",
                "--bind-address=127.0.0.1",
                "--max-connections=1000",
                "--max-allowed-packet=64M",
                "--character-set-server=utf8mb4",
                "--relay-log=relay",
            ]
            .map(String::from),
        );
        if !self.is_mariadb {
            args.push("--loose-mysqlx=OFF".into());
            // A build that was moved after installation does not find its error messages.
            let messages = self.server.with_file_name("../share/mysql");
            args.extend(messages.is_dir().then(|| format!("--lc-messages-dir={}", messages.display())));
        }
        args
    }

    fn storage_args(&self, folder: &Path) -> Vec<String> {
        let folder = folder.display();
        let own: &[&str] = if self.is_mariadb {
            &["--innodb-log-file-size=16M"]
        } else {
            &["--loose-innodb-redo-log-capacity=32M", "--loose-auto-generate-certs=OFF", "--skip-log-bin"]
        };
        [
            "--no-defaults",
            &format!("--datadir={folder}/data"),
            // A starting server deletes the temporary tables that it finds, other servers' too.
            &format!("--tmpdir={folder}"),
            "--skip-name-resolve",
            "--performance-schema=OFF",
            "--innodb-buffer-pool-size=64M",
            "--innodb-doublewrite=0",
            // The system has few asynchronous I/O slots, and tests run many servers at once.
            "--innodb-use-native-aio=0",
        ]
        .iter()
        .chain(own)
        .map(|arg| arg.to_string())
        .collect()
    }
}

/// Servers live in folders that are often missing from an ordinary user's `PATH`.
fn locate(name: &Path, first: Option<PathBuf>) -> Option<PathBuf> {
    if name.components().count() > 1 {
        return name.is_file().then(|| name.into());
    }
    first
        .into_iter()
        .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()))
        .chain(["/usr/sbin", "/usr/local/sbin", "/usr/libexec"].map(PathBuf::from))
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}
