//! Private Redis servers: one alone, a primary under sentinels, or a Cluster.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fmt, fs, io, thread};

use parking_lot::Mutex;
use redis::{Connection, FromRedisValue, cmd};

use crate::certificate;
use crate::database::{PASSWORD, PATIENCE, free_port};
use crate::sandbox::{Process, Sandbox};

/// A private Redis server in a temporary folder, on a free loopback port, with a password.
///
/// The server and its folder go when this is dropped, or when the process ends in any way. It keeps an append-only
/// file, so every acknowledged write survives [`restart`](Self::restart).
pub struct TestRedis {
    /// Declared before the sandbox, to be dropped before it.
    process: Mutex<Option<Process>>,
    sandbox: Sandbox,
    port: u16,
    /// For TLS, or for the bus of a Cluster.
    second_port: u16,
    is_sentinel: bool,
}

impl TestRedis {
    /// Starts `redis-server` from the `PATH`, and blocks until it answers.
    #[track_caller]
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// Like [`start`](Self::start), with more lines for `redis.conf`.
    #[track_caller]
    pub fn with_config(lines: &str) -> Self {
        Self::create(false, |_, _| Ok(lines.into())).expect("the test Redis did not start")
    }

    /// Like [`start`](Self::start), with a second port for [`tls_url`](Self::tls_url).
    #[track_caller]
    pub fn with_tls() -> Self {
        let config = |folder: &Path, tls_port| {
            certificate::issue(folder, certificate::Version::V3)?;
            Ok(format!("tls-port {tls_port}\ntls-cert-file certificate.pem\ntls-key-file key.pem\ntls-auth-clients no"))
        };
        Self::create(false, config).expect("the test Redis did not start")
    }

    fn create(is_sentinel: bool, config: impl Fn(&Path, u16) -> io::Result<String>) -> io::Result<Self> {
        let (sandbox, port, second_port) = (Sandbox::new()?, free_port()?, free_port()?);
        let folder = sandbox.folder();
        let (dir, password, more) = (folder.display(), &*PASSWORD, config(folder, second_port)?);
        let mut text = format!("bind 127.0.0.1\nport {port}\ndir \"{dir}\"\nlogfile redis.log\n");
        if !is_sentinel {
            text += &format!("unixsocket \"{dir}/redis.sock\"\nrequirepass {password}\nmasterauth {password}\n");
            text += "save \"\"\nappendonly yes\nappendfsync no\nrepl-diskless-sync-delay 0\n";
        }
        fs::write(folder.join("redis.conf"), text + &more + "\n")?;
        let redis = Self { process: Mutex::new(None), sandbox, port, second_port, is_sentinel };
        redis.launch()?;
        Ok(redis)
    }

    fn launch(&self) -> io::Result<()> {
        let config = self.sandbox.folder().join("redis.conf").into_os_string();
        let args = Vec::from_iter([config].into_iter().chain(self.is_sentinel.then(|| "--sentinel".into())));
        let mut process = self.sandbox.spawn(Path::new("redis-server"), &args)?;
        let deadline = Instant::now() + PATIENCE;
        while self.try_admin().and_then(|mut admin| cmd("PING").exec(&mut admin)).is_err() {
            if process.has_ended()? || Instant::now() > deadline {
                let log = fs::read_to_string(self.sandbox.folder().join("redis.log")).unwrap_or_default();
                return Err(io::Error::other(format!("redis-server: {}{log}", self.sandbox.log())));
            }
            thread::sleep(Duration::from_millis(5));
        }
        *self.process.lock() = Some(process);
        Ok(())
    }

    /// `redis://:PASSWORD@127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("redis://:{}@127.0.0.1:{}", self.password(), self.port)
    }

    /// The `rediss://` URL of a server from [`with_tls`](Self::with_tls). It needs [`ca_file`](Self::ca_file).
    pub fn tls_url(&self) -> String {
        format!("rediss://:{}@localhost:{}", self.password(), self.second_port)
    }

    /// The certificate of the authority behind [`tls_url`](Self::tls_url).
    pub fn ca_file(&self) -> PathBuf {
        self.sandbox.folder().join(certificate::CA_FILE)
    }

    /// The TCP port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The path of the Unix socket.
    pub fn socket(&self) -> PathBuf {
        self.sandbox.folder().join("redis.sock")
    }

    /// The password of the default user.
    pub fn password(&self) -> &str {
        &PASSWORD
    }

    /// The server's process id, unless it has been killed.
    pub fn process_id(&self) -> Option<u32> {
        self.process.lock().as_ref().map(Process::id)
    }

    fn try_admin(&self) -> redis::RedisResult<Connection> {
        let url = if self.is_sentinel { format!("redis://127.0.0.1:{}", self.port) } else { self.url() };
        redis::Client::open(url)?.get_connection_with_timeout(PATIENCE)
    }

    /// A new connection of the `redis` crate, which blocks its thread.
    #[track_caller]
    pub fn admin(&self) -> Connection {
        self.try_admin().expect("the test Redis does not answer")
    }

    /// Runs one command, whose words are parted by spaces, and returns its reply.
    #[track_caller]
    pub fn run<T: FromRedisValue>(&self, line: &str) -> T {
        let reply = redis::Cmd::new().arg(Vec::from_iter(line.split(' '))).query(&mut self.admin());
        reply.unwrap_or_else(|error| panic!("{line}: {error}"))
    }

    /// Kills the server, as a crash would.
    pub fn kill(&self) {
        *self.process.lock() = None;
    }

    /// Kills the server if it runs, starts it on the same port and data, and blocks until it answers.
    #[track_caller]
    pub fn restart(&self) {
        self.kill();
        self.launch().expect("the test Redis did not restart");
    }

    #[track_caller]
    fn wait_for(&self, line: &str, expected: &str) {
        let deadline = Instant::now() + PATIENCE;
        while !format!("{:?}", self.run::<redis::Value>(line)).contains(expected) {
            assert!(Instant::now() < deadline, "`{line}` never had `{expected}`");
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl fmt::Debug for TestRedis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestRedis").field("port", &self.port).finish_non_exhaustive()
    }
}

/// A primary, its replica, and a sentinel that fails over once the primary has been silent for a second.
#[derive(Debug)]
#[non_exhaustive]
pub struct TestSentinel {
    /// The server that is the primary at first.
    pub primary: TestRedis,
    /// The server that is the replica at first.
    pub replica: TestRedis,
    /// The sentinel, which has no password and calls the primary `main`.
    pub sentinel: TestRedis,
}

impl TestSentinel {
    /// Starts all three, and blocks until a failover would succeed.
    #[track_caller]
    pub fn start() -> Self {
        let primary = TestRedis::start();
        let (port, password) = (primary.port, primary.password());
        let replica = TestRedis::with_config(&format!("replicaof 127.0.0.1 {port}"));
        primary.wait_for("INFO replication", "state=online");
        replica.wait_for("INFO replication", "master_link_status:up");
        let config = format!(
            "sentinel monitor main 127.0.0.1 {port} 1\nsentinel auth-pass main {password}\n\
            sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 5000"
        );
        let sentinel = TestRedis::create(true, |_, _| Ok(config.clone())).expect("the sentinel did not start");
        sentinel.wait_for("SENTINEL REPLICAS main", "\"ok\"");
        Self { primary, replica, sentinel }
    }

    /// `redis+sentinel://:PASSWORD@127.0.0.1:PORT/main`
    pub fn url(&self) -> String {
        format!("redis+sentinel://:{}@127.0.0.1:{}/main", self.primary.password(), self.sentinel.port)
    }
}

/// A Cluster of three primaries, which share the slots in thirds.
#[derive(Debug)]
#[non_exhaustive]
pub struct TestCluster {
    /// The nodes, in the order of their first slots.
    pub nodes: [TestRedis; 3],
}

impl TestCluster {
    /// Starts the nodes, and blocks until each of them serves.
    #[track_caller]
    pub fn start() -> Self {
        let nodes = [(); 3].map(|()| Self::start_node());
        for (index, node) in nodes.iter().enumerate() {
            node.run::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            node.run::<()>(&format!("CLUSTER ADDSLOTSRANGE {} {}", index * 16384 / 3, (index + 1) * 16384 / 3 - 1));
        }
        for (node, other) in nodes.iter().zip(nodes.iter().cycle().skip(1)) {
            Self::meet(node, other);
        }
        nodes.iter().for_each(|node| node.wait_for("CLUSTER INFO", "cluster_state:ok"));
        Self { nodes }
    }

    /// Starts another node, and blocks until it is a replica of `primary` that has its data.
    #[track_caller]
    pub fn add_replica(&self, primary: &TestRedis) -> TestRedis {
        let replica = Self::start_node();
        self.nodes.iter().for_each(|node| Self::meet(&replica, node));
        let [own_id, primary_id] = [&replica, primary].map(|node| node.run::<String>("CLUSTER MYID"));
        replica.wait_for("CLUSTER NODES", &primary_id);
        replica.run::<()>(&format!("CLUSTER REPLICATE {primary_id}"));
        replica.wait_for("INFO replication", "master_link_status:up");
        self.nodes.iter().for_each(|node| node.wait_for("CLUSTER NODES", &own_id));
        replica
    }

    #[track_caller]
    fn start_node() -> TestRedis {
        let config = |_: &Path, bus_port| Ok(format!("cluster-enabled yes\ncluster-port {bus_port}"));
        TestRedis::create(false, config).expect("a node did not start")
    }

    #[track_caller]
    fn meet(node: &TestRedis, other: &TestRedis) {
        node.run::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {}", other.port, other.second_port));
    }

    /// `redis+cluster://:PASSWORD@127.0.0.1:PORT`, which names only the first node.
    pub fn url(&self) -> String {
        self.nodes[0].url().replacen("redis", "redis+cluster", 1)
    }
}
