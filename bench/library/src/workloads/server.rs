//! Tasks, framed TCP and `Table`, beside Swoole's.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, ensure};
use may_swoole::server::{Framing, LengthType, Server, Table, TcpPort};

use crate::callers::{Timed, connected_threads, coroutines};
use crate::workload::{Contender, OURS, Program, Workload};

/// As in `php/table.php`.
const KEYS: usize = 1000;

const TASKS: Workload = Workload {
    unit: "round trip",
    contenders: &[Contender::ours(tasks), Contender { name: "Swoole", program: Program::PhpScript("tasks.php") }],
    ..Workload::BASE
};
const TABLE: Workload = Workload { calls: 2, size: 5_000_000, callers: 2, workers: 2, ..Workload::BASE };
const SWOOLE_TABLE: Contender = Contender { name: "Swoole", program: Program::PhpScript("table.php") };

pub const ALL: &[Workload] = &[
    Workload { name: "task-alone", about: "One coroutine waits for tasks on one task worker", calls: 64_000, ..TASKS },
    Workload { name: "task-crowd", about: "As task-alone, with 64 coroutines", calls: 320_000, callers: 64, ..TASKS },
    Workload {
        name: "tcp-echo",
        about: "8 clients have packets of 32 bytes echoed, framed by length",
        unit: "echo",
        calls: 160_000,
        bytes: 32,
        ..ECHOES
    },
    Workload {
        name: "tcp-pipelined",
        about: "As tcp-echo, with 16 packets in each write",
        unit: "echo",
        calls: 40_000,
        size: 16,
        bytes: 32,
        ..ECHOES
    },
    Workload {
        name: "table-get",
        about: "Two workers read a Table of 1,000 rows",
        unit: "read",
        contenders: &[Contender::ours(table_reads), SWOOLE_TABLE],
        ..TABLE
    },
    Workload {
        name: "table-incr",
        about: "Two workers count in a Table of 1,000 rows",
        unit: "increment",
        contenders: &[Contender::ours(table_increments), SWOOLE_TABLE],
        ..TABLE
    },
];

const ECHOES: Workload = Workload {
    callers: 8,
    contenders: &[
        Contender { name: OURS, program: Program::RustServer(echo_server, echo_client) },
        Contender { name: "Swoole", program: Program::PhpServer(echo_client) },
    ],
    ..Workload::BASE
};

fn tasks(job: Workload) -> Result<Timed> {
    let server = Server::new(TcpPort::new("127.0.0.1:0")).workers(1).task_workers(1).spawn()?;
    let server = &*server;
    coroutines(job, |number| Ok(server.task_wait("next", move || Ok(number + 1))? - number))
}

fn echo_server(job: Workload, address: SocketAddr) -> Result<()> {
    let port = TcpPort::new(address).framing(Framing::length(LengthType::U32Be));
    let port = port.on_receive(|server, id, packet| Ok(server.send(id, packet)?));
    Ok(Server::new(port).workers(job.workers as usize).start()?)
}

fn echo_client(job: Workload, address: SocketAddr) -> Result<Timed> {
    let packets = Framing::length(LengthType::U32Be).pack(vec![b'x'; job.bytes])?.repeat(job.size as usize);
    let open = || {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok((stream, vec![0; packets.len()]))
    };
    connected_threads(job, open, |(stream, reply)| {
        stream.write_all(&packets)?;
        stream.read_exact(reply)?;
        ensure!(*reply == packets, "the echo differs");
        Ok(job.size)
    })
}

fn filled_table(value: u64) -> Result<(Table<String, u64>, Vec<String>)> {
    let (table, keys) = (Table::new(KEYS), Vec::from_iter((0..KEYS).map(|number| format!("user:{number}"))));
    keys.iter().try_for_each(|key| table.set(key, value))?;
    Ok((table, keys))
}

/// Each worker goes round the keys from a start of its own.
fn round(keys: &[String], worker: u64, job: Workload) -> impl Iterator<Item = &String> {
    keys.iter().cycle().skip(worker as usize * KEYS / 2).take(job.size as usize)
}

fn table_reads(job: Workload) -> Result<Timed> {
    let (table, keys) = filled_table(1)?;
    coroutines(job, |worker| {
        round(&keys, worker, job).map(|key| table.get(key)).sum::<Option<u64>>().context("a row is missing")
    })
}

fn table_increments(job: Workload) -> Result<Timed> {
    let (table, keys) = filled_table(0)?;
    let timed = coroutines(job, |worker| {
        Ok(round(&keys, worker, job).try_for_each(|key| table.incr(key, 1).map(drop)).map(|()| 0)?)
    })?;
    Ok(Timed { checksum: table.iter().map(|(_, count)| count).sum(), ..timed })
}
