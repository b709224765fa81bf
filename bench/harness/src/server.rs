//! The servers under test, and how each is started.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::{Workload, process};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Server {
    Ours,
    OursHooked,
    OursMinihttp,
    SwooleNative,
    SwooleEmulated,
    Sqlx,
    MysqlAsync,
    MysqlAsyncNoReset,
    Minihttp,
}

impl Server {
    pub fn label(self) -> &'static str {
        match self {
            Self::Ours => "may_swoole",
            Self::OursHooked => "may_swoole with hooks on",
            Self::OursMinihttp => "may_swoole on may_minihttp",
            Self::SwooleNative => "Swoole, native prepares",
            Self::SwooleEmulated => "Swoole, emulated prepares",
            Self::Sqlx => "axum + sqlx",
            Self::MysqlAsync => "axum + mysql_async",
            Self::MysqlAsyncNoReset => "axum + mysql_async, no reset",
            Self::Minihttp => "may_minihttp + mysql",
        }
    }

    pub fn is_peer(self) -> bool {
        !matches!(self, Self::Ours | Self::OursHooked | Self::OursMinihttp)
    }

    pub fn is_swoole(self) -> bool {
        matches!(self, Self::SwooleNative | Self::SwooleEmulated)
    }

    /// Peers that differ only in how they reach MySQL would all be the same with a full cache.
    pub fn serves(self, workload: Workload) -> bool {
        workload != Workload::Cached
            || !self.is_peer()
            || matches!(self, Self::SwooleEmulated | Self::MysqlAsyncNoReset)
    }

    fn command(self) -> Result<Command> {
        let beside_us = |program, argument: &str| {
            let mut command = Command::new(env::current_exe()?.with_file_name(program));
            command.arg(argument);
            Ok(command)
        };
        let swoole = |prepares| {
            let mut command = Command::new("php");
            command.args(["-dmemory_limit=-1", "-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=16M"]);
            command.args([concat!(env!("CARGO_MANIFEST_DIR"), "/../peers/swoole.php"), "--prepares", prepares]);
            Ok(command)
        };
        match self {
            Self::Ours => beside_us("demo-server", "--engine=native"),
            Self::OursHooked => beside_us("demo-server", "--hooks"),
            Self::OursMinihttp => beside_us("demo-server", "--engine=minihttp"),
            Self::SwooleNative => swoole("native"),
            Self::SwooleEmulated => swoole("emulated"),
            peer => beside_us("peers", &crate::name(&peer)),
        }
    }

    pub fn start(self, database_url: &str, redis_url: Option<String>, pool_size: u32, workers: u16) -> Result<Running> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = self.command()?;
        command.args(["--listen", &address.to_string()]).env("DATABASE_URL", database_url);
        command.env_remove("REDIS_URL").envs(redis_url.map(|url| ("REDIS_URL", url)));
        command.args(["--pool-size", &pool_size.to_string(), "--workers", &workers.to_string()]);
        let child = command.stdout(Stdio::null()).spawn();
        let mut running =
            Running { child: child.with_context(|| format!("cannot run {:?}", command.get_program()))?, address };
        let deadline = Instant::now() + Duration::from_secs(30);
        while TcpStream::connect(address).is_err() {
            ensure!(running.child.try_wait()?.is_none() && Instant::now() < deadline, "{} did not start", self.label());
            thread::sleep(Duration::from_millis(20));
        }
        Ok(running)
    }
}

/// A server that ends, with its workers, when dropped.
pub struct Running {
    child: Child,
    pub address: SocketAddr,
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            process::kill_family(self.id());
            let _ = self.child.wait();
        }
    }
}

/// Such as "Swoole 6.2.2 on PHP 8.2.29", if `php` can run the Swoole peer.
pub fn swoole_version() -> Option<String> {
    let script = "if (extension_loaded('swoole') && extension_loaded('pdo_mysql') && extension_loaded('redis')) \
                  echo 'Swoole ', SWOOLE_VERSION, ' on PHP ', PHP_VERSION;";
    let output = Command::new("php").args(["-r", script]).output().ok()?;
    String::from_utf8(output.stdout).ok().filter(|version| version.starts_with("Swoole"))
}
