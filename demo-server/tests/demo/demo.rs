//! Starts the demo server for a test.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use may_swoole_testdb::TestDb;
use mysql::prelude::{FromRow, Queryable};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};

use crate::client::Client;

pub const ENGINES: [&str; 2] = ["native", "minihttp"];
pub const PATIENCE: Duration = Duration::from_secs(90);

pub static DB: LazyLock<TestDb> = LazyLock::new(|| {
    // A thousand clients need more sockets than the usual soft limit.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    TestDb::builder().arg("--innodb-flush-log-at-trx-commit=0").start()
});

pub fn command(engine: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_demo-server"));
    command.args(["--engine", engine]).env_remove("DATABASE_URL").env_remove("REDIS_URL");
    command
}

pub fn select<T: FromRow>(url: &str, sql: &str) -> T {
    mysql::Conn::new(url).unwrap().query_first(sql).unwrap().unwrap()
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "it did not happen in time");
        thread::sleep(Duration::from_millis(20));
    }
}

pub fn user_json(id: usize, balance: i32) -> String {
    format!(r#"{{"id":{id},"name":"user{id}","email":"user{id}@example.com","balance":{balance}}}"#)
}

pub struct Demo {
    child: Child,
    pub address: String,
}

impl Demo {
    /// With a seeded database of its own, and patient enough for a machine that is busy.
    pub fn start(engine: &str) -> Self {
        Self::on(&DB.create_database(), engine, &["--acquire-timeout-ms=90000"])
    }

    pub fn on(url: &str, engine: &str, args: &[&str]) -> Self {
        Self::spawn(command(engine).args(["--database-url", url, "--seed"]).args(args))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let child = command.arg("--listen=127.0.0.1:0").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut demo = Self { child, address: String::new() };
        let mut lines = BufReader::new(demo.child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| Some(line.strip_prefix("Listening on http://")?.to_owned()));
        demo.address = address.unwrap_or_else(|| panic!("{command:?} did not start"));
        thread::spawn(|| lines.count());
        demo
    }

    pub fn connect(&self) -> Client {
        Client::connect(&self.address)
    }

    /// Sends `request` on a new connection, without waiting for the reply.
    pub fn send(&self, request: &str) -> Client {
        let mut client = self.connect();
        client.send(request, "");
        client
    }

    pub fn ask(&self, request: &str) -> (u16, String) {
        self.send(request).receive()
    }

    /// A number under `pool` in `/stats`.
    pub fn pool(&self, figure: &str) -> u64 {
        let stats: serde_json::Value = serde_json::from_str(&self.ask("GET /stats").1).unwrap();
        stats["pool"][figure].as_u64().unwrap()
    }

    /// The process that answers requests.
    pub fn pid(&self) -> i32 {
        let stats: serde_json::Value = serde_json::from_str(&self.ask("GET /stats").1).unwrap();
        stats["pid"].as_i64().unwrap() as i32
    }

    pub fn send_signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn signal(&mut self, signal: Signal) -> ExitStatus {
        self.send_signal(signal);
        eventually(|| self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
