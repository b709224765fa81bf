use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, fs, io, thread};

use mysql::prelude::Queryable;
use parking_lot::Mutex;

use crate::flavor::Flavor;
use crate::sandbox::{Process, Sandbox};
use crate::{Builder, certificate};

pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// One for the whole process, so that a pool can move between servers.
pub(crate) static PASSWORD: LazyLock<String> = LazyLock::new(|| {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has no random numbers");
    format!("{:032x}", u128::from_le_bytes(bytes))
});

/// A private database server in a temporary folder, on a free loopback port.
///
/// The server and its folder go when this is dropped, or when the process ends in any way, so it may live in a
/// `static`. It starts with an empty database `test` and two users, `root` and the unprivileged `app`.
pub struct TestDb {
    /// Declared before the sandbox, to be dropped before it.
    process: Mutex<Option<Process>>,
    sandbox: Sandbox,
    flavor: Flavor,
    args: Vec<String>,
    port: u16,
}

impl Builder {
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

impl TestDb {
    /// Starts a server with the default options. See [`Builder::start`].
    #[track_caller]
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Options for a new server.
    pub fn builder() -> Builder {
        Builder::default()
    }

    fn create(options: Builder) -> io::Result<Self> {
        let flavor = Flavor::find(options.server)?;
        let sandbox = Sandbox::new()?;
        let mut args = flavor.server_args(sandbox.folder());
        if let Some(version) = options.tls {
            args.extend(certificate::issue(sandbox.folder(), version)?);
        }
        args.extend(options.args);
        let mut db = Self { process: Mutex::new(None), sandbox, flavor, args, port: 0 };

        let (installer, args) = db.flavor.installer(db.sandbox.folder())?;
        if !db.sandbox.spawn(&installer, &args)?.wait()?.success() {
            return Err(db.failure("could not be set up"));
        }
        // The server runs this before it accepts anyone.
        let accounts = db.sandbox.folder().join("accounts.sql");
        fs::write(&accounts, accounts_sql(db.password()))?;
        db.port = free_port()?;
        db.launch(Some(format!("--init-file={}", accounts.display())))?;
        Ok(db)
    }

    fn launch(&self, extra_arg: Option<String>) -> io::Result<()> {
        let mut args = self.args.clone();
        args.push(format!("--port={}", self.port));
        args.push(format!("--server-id={}", self.port));
        args.push(format!("--socket={}", self.socket().display()));
        args.extend(extra_arg);
        let mut process = self.sandbox.spawn(&self.flavor.server, &args)?;
        let deadline = Instant::now() + PATIENCE;
        while let Err(error) = self.connect() {
            if process.has_ended()? || Instant::now() > deadline {
                return Err(self.failure(&format!("did not start ({error})")));
            }
            thread::sleep(Duration::from_millis(20));
        }
        *self.process.lock() = Some(process);
        Ok(())
    }

    pub(crate) fn failure(&self, what: &str) -> io::Error {
        let log = self.sandbox.log();
        let errors: Vec<_> = log.lines().filter(|line| line.to_lowercase().contains("error")).collect();
        io::Error::other(format!("{} {what}: {}", self.flavor.server.display(), errors.join("; ")))
    }

    fn connect(&self) -> mysql::Result<mysql::Conn> {
        let options = mysql::OptsBuilder::new()
            .socket(self.socket().to_str())
            .user(Some("root"))
            .pass(Some(self.password()))
            .db_name(Some("test"));
        mysql::Conn::new(options)
    }

    /// The URL of the database `test`, as `root`: `mysql://root:PASSWORD@127.0.0.1:PORT/test`.
    pub fn url(&self) -> String {
        self.url_of("root", "test")
    }

    /// The URL of the database `test`, as `app`, who has rights only in the test databases. Unlike `root`, it obeys
    /// `read_only`.
    pub fn app_url(&self) -> String {
        self.url_of("app", "test")
    }

    fn url_of(&self, user: &str, database: &str) -> String {
        format!("mysql://{user}:{}@127.0.0.1:{}/{database}", self.password(), self.port)
    }

    /// Creates an empty database and returns its URL, as `root`, so that tests can share a server.
    pub fn create_database(&self) -> String {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}", CREATED.fetch_add(1, Ordering::Relaxed));
        self.run(&format!("CREATE DATABASE {name}"));
        self.url_of("root", &name)
    }

    /// The TCP port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The Unix socket.
    pub fn socket(&self) -> PathBuf {
        self.sandbox.folder().join("socket")
    }

    /// The random password of `root` and `app`. All servers of one process have the same.
    pub fn password(&self) -> &str {
        &PASSWORD
    }

    /// The PEM file of the authority that signed the server's certificate.
    ///
    /// # Panics
    /// Without [`Builder::tls`].
    #[track_caller]
    pub fn ca_file(&self) -> PathBuf {
        let path = self.sandbox.folder().join(certificate::CA_FILE);
        assert!(path.exists(), "start the server with `TestDb::builder().tls()`");
        path
    }

    /// Whether the server offers TLS. Builds of MySQL 5.7 with yaSSL cannot, even after [`Builder::tls`].
    pub fn offers_tls(&self) -> bool {
        let state: Option<(String, String)> =
            self.admin().query_first("SHOW VARIABLES LIKE 'have_ssl'").expect("the test database refused a statement");
        self.sandbox.folder().join(certificate::CA_FILE).exists() && state.is_none_or(|(_, state)| state == "YES")
    }

    /// Whether the server is MariaDB rather than MySQL.
    pub fn is_mariadb(&self) -> bool {
        self.flavor.is_mariadb
    }

    /// The server's process id, unless it was killed.
    pub fn process_id(&self) -> Option<u32> {
        self.process.lock().as_ref().map(Process::id)
    }

    /// A new connection as `root` to the database `test`, over the Unix socket.
    #[track_caller]
    pub fn admin(&self) -> mysql::Conn {
        self.connect().expect("the test database does not answer")
    }

    #[track_caller]
    pub(crate) fn run(&self, sql: &str) {
        self.admin().query_drop(sql).expect("the test database refused a statement");
    }

    /// Ends the server as a crash would, and blocks until it is gone. Its data stays.
    pub fn kill(&self) {
        *self.process.lock() = None;
    }

    /// Kills the server if it runs, starts it on the same port and data, and blocks until it answers.
    #[track_caller]
    pub fn restart(&self) {
        self.kill();
        self.launch(None).expect("the test database did not restart");
    }
}

impl fmt::Debug for TestDb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestDb").field("port", &self.port).finish_non_exhaustive()
    }
}

fn accounts_sql(password: &str) -> String {
    format!(
        "SET sql_log_bin = 0;
         CREATE USER root@'%' IDENTIFIED BY '{password}';
         GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;
         DROP USER root@localhost;
         CREATE USER app@'%' IDENTIFIED BY '{password}';
         GRANT ALL ON `test%`.* TO app@'%';
         CREATE DATABASE test;\n"
    )
}

/// Below the range that the system hands out, so that no other socket takes the port while the server is down.
pub(crate) fn free_port() -> io::Result<u16> {
    (0..100)
        .map(|_| fastrand::u16(10_000..32_000))
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .ok_or_else(|| io::Error::other("no loopback port is free"))
}
