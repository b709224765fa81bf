//! What a workload and a contender are.

use std::net::SocketAddr;

use anyhow::Result;

use crate::callers::Timed;

/// `calls` calls, numbered from 0 and shared among `callers`, each of which does `size` units of work.
#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub about: &'static str,
    pub unit: &'static str,
    pub calls: u64,
    pub size: u64,
    /// Whether `--scale` multiplies `size`.
    pub is_sized: bool,
    /// The length of what a client sends to a server.
    pub bytes: usize,
    pub callers: u64,
    /// The threads under coroutines and tasks. A blocking peer has a thread for each caller.
    pub workers: u64,
    /// Readies the database before each turn. `None` if the workload has no use for one.
    pub set_up: Option<fn(&mut mysql::Conn, u64) -> Result<()>>,
    /// What a call, given its number and size, adds to the checksum: its result, and the amounts it writes to `log`.
    pub expected: fn(u64, u64) -> u64,
    /// Ours comes first.
    pub contenders: &'static [Contender],
}

impl Workload {
    /// One call by one caller, whose every unit adds 1 to the checksum.
    pub const BASE: Self = Self {
        name: "",
        about: "",
        unit: "call",
        calls: 1,
        size: 1,
        is_sized: false,
        bytes: 0,
        callers: 1,
        workers: 1,
        set_up: None,
        expected: |_, size| size,
        contenders: &[],
    };

    pub fn units(&self) -> f64 {
        (self.calls * self.size) as f64
    }

    pub fn checksum(&self) -> u64 {
        (0..self.calls).map(|call| (self.expected)(call, self.size)).sum()
    }

    pub fn shrunk(self) -> Self {
        let shrink = |count| if count >= 1000 { count / 20 } else { count };
        Self { calls: shrink(self.calls), size: shrink(self.size), ..self }
    }
}

pub struct Contender {
    pub name: &'static str,
    pub program: Program,
}

/// What a contender's process runs.
pub enum Program {
    Rust(fn(Workload) -> Result<Timed>),
    /// The entry of `php/calls.php` that is named after the workload.
    Php,
    /// Another script in `php/`, which is called and answers as `calls.php` does.
    PhpScript(&'static str),
    /// A server, and the client that the parent process runs against it.
    RustServer(fn(Workload, SocketAddr) -> Result<()>, Client),
    /// `php/server.php`, likewise.
    PhpServer(Client),
}

pub type Client = fn(Workload, SocketAddr) -> Result<Timed>;

impl Contender {
    pub const fn rust(name: &'static str, run: fn(Workload) -> Result<Timed>) -> Self {
        Self { name, program: Program::Rust(run) }
    }

    pub const fn ours(run: fn(Workload) -> Result<Timed>) -> Self {
        Self::rust(OURS, run)
    }

    pub const fn php(name: &'static str) -> Self {
        Self { name, program: Program::Php }
    }

    pub fn needs_php(&self) -> bool {
        matches!(self.program, Program::Php | Program::PhpScript(_) | Program::PhpServer(_))
    }
}

pub const OURS: &str = "may_swoole";
