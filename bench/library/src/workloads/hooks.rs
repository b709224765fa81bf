//! Blocking sockets under hooks.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use anyhow::Result;
use may_swoole::co::{self, Hooks};

use crate::callers::{coroutines, threads};
use crate::workload::{Contender, Workload};

const ECHO: Workload = Workload {
    unit: "round trip",
    contenders: &[
        Contender::ours(|job| coroutines(job, |_| co::with_hooks(Hooks::ALL, || hooked_echo(job.size)))),
        Contender::php("Swoole"),
        Contender::rust("threads", |job| threads(job, |_| threaded_echo(job.size))),
    ],
    ..Workload::BASE
};

pub const ALL: &[Workload] = &[
    Workload {
        name: "hooked-echo",
        about: "Echo 64 bytes over blocking TCP sockets, with both ends on one worker",
        size: 100_000,
        ..ECHO
    },
    Workload {
        name: "hooked-echo-64",
        about: "The same on 64 connections",
        calls: 64,
        callers: 64,
        size: 2_000,
        ..ECHO
    },
];

fn connect() -> Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    Ok((TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0))
}

fn answer(mut socket: TcpStream) -> Result<()> {
    let mut buffer = [0; 64];
    while let count @ 1.. = socket.read(&mut buffer)? {
        socket.write_all(&buffer[..count])?;
    }
    Ok(())
}

fn ask(mut socket: TcpStream, count: u64) -> Result<u64> {
    let round_trip = |_| {
        let mut reply = [0; 64];
        socket.write_all(&[1; 64])?;
        socket.read_exact(&mut reply)?;
        Ok(u64::from(reply[63]))
    };
    (0..count).map(round_trip).sum()
}

fn hooked_echo(count: u64) -> Result<u64> {
    let (near, far) = connect()?;
    co::go(|| answer(far))?.detach();
    ask(near, count)
}

fn threaded_echo(count: u64) -> Result<u64> {
    let (near, far) = connect()?;
    std::thread::spawn(|| answer(far));
    ask(near, count)
}
