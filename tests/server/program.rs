//! A server in a process of its own, for the tests of signals, logs and the supervisor.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::JoinHandle;

use may_swoole::http::{HandlerResult, Request, Response, Server};
use may_swoole::{co, server};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const MODE: &str = "MAY_SWOOLE_TEST_SERVER";

/// `eprintln!` in one write, because several processes share the log.
macro_rules! say {
    ($($text:tt)*) => { _ = std::io::Write::write_all(&mut std::io::stderr(), (format!($($text)*) + "\n").as_bytes()) };
}

#[test]
#[ignore = "other tests run it as their server"]
fn main() {
    let Ok(mode) = std::env::var(MODE) else { return };
    if mode == "supervised" {
        server::supervise();
    }
    // The test holds our input, so we cannot outlive it.
    std::thread::spawn(|| {
        std::io::stdin().lines().map_while(Result::ok).for_each(|line| say!("input {line}"));
        std::process::exit(0);
    });
    let pid = std::process::id();
    let chat = Server::new(ANY).on_close(|_, id| {
        say!("on_close {id}");
        Ok(())
    });
    let server = Server::new(ANY).workers(2).task_workers(1).listen(chat).on_request(handle).on_start(|server| {
        say!("listening {} {}", server.local_addrs()[0], server.local_addrs()[1]);
        Ok(())
    });
    let server = match mode.as_str() {
        "supervised" => server
            .max_wait_time(AGES)
            .worker_max_concurrency(1)
            .process("singleton", move |server| {
                say!("singleton begins in {pid}");
                server.until_stopping(|| co::sleep(AGES))?;
                co::sleep(ms(20))?;
                say!("singleton ends in {pid}");
                Ok(())
            })
            .cron("clock", "* * * * * *", |_| {
                say!("tick");
                Ok(())
            }),
        "endless start" => server.on_worker_start(|_, _| Ok(co::sleep(AGES)?)),
        "deaf process" => server.max_wait_time(ms(100)).process("deaf", |_| {
            say!("the process runs");
            Ok(co::sleep(AGES)?)
        }),
        _ => server.max_wait_time(ms(300)),
    };
    server.start().unwrap();
    if mode == "lingering" {
        say!("start has returned");
        std::thread::sleep(AGES);
    }
}

fn handle(request: Request, response: Response) -> HandlerResult {
    let server = request.server();
    match request.path() {
        "/work" => co::sleep(ms(1))?,
        "/overflow" => _ = recurse(u64::MAX),
        "/reload" => server.reload()?,
        "/shutdown" => server.shutdown(),
        "/block" => std::thread::sleep(ms(1500)),
        "/background" => _ = co::go(|| co::sleep(AGES))?.detach(),
        "/failing" => {
            server.task("forgotten", || Err("no mailbox".into()))?;
            server.task_then("followed", || Ok(()), |_| Err("no receipt".into()))?;
            let abandoned = || -> HandlerResult { Err(co::sleep(ms(200)).map(|()| "no patience")?.into()) };
            _ = co::timeout(ms(0), || server.task_wait("abandoned", abandoned));
        }
        "/tasks" => {
            for number in 0..200 {
                server.task(format!("order-{number}"), move || {
                    std::thread::sleep(ms(20));
                    say!("ran order-{number} .");
                    Ok(())
                })?;
            }
        }
        _ => {}
    }
    Ok(response.end(format!("{} {}.", std::process::id(), std::env::var("VERSION").unwrap_or_default()))?)
}

fn recurse(depth: u64) -> u64 {
    if depth == 0 { 0 } else { std::hint::black_box([recurse(depth - 1); 64])[0] }
}

pub struct Program {
    pub child: Child,
    pub log: Events,
    /// The link that it was started by.
    pub path: PathBuf,
    reader: Option<JoinHandle<()>>,
    _folder: tempfile::TempDir,
}

impl Program {
    pub fn start(mode: &str) -> Self {
        Self::start_by(&["env"], mode)
    }

    /// Starts it through a command such as `nohup`.
    pub fn start_by(wrapper: &[&str], mode: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("server");
        std::os::unix::fs::symlink(std::env::current_exe().unwrap(), &path).unwrap();
        let mut command = Command::new(wrapper[0]);
        command.args(&wrapper[1..]).arg(&path).args(["--exact", "program::main", "--ignored", "--nocapture"]);
        command.env(MODE, mode).env("RUST_BACKTRACE", "0").current_dir(&folder);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (log, lines) = (Events::default(), BufReader::new(child.stderr.take().unwrap()).lines());
        let reader =
            std::thread::spawn(with!(log => move || lines.map_while(Result::ok).for_each(|line| log.add(line))));
        Self { child, log, path, reader: Some(reader), _folder: folder }
    }

    /// Waits until it listens.
    pub fn address(&self, port: usize) -> SocketAddr {
        self.log.wait_for("listening").split(' ').nth(1 + port).unwrap().parse().unwrap()
    }

    pub fn get(&self, path: &str) -> String {
        get(self.address(0), path)
    }

    /// The process that answers requests.
    pub fn serving_pid(&self) -> Pid {
        Pid::from_raw(self.get("/").split(' ').next().unwrap().parse().unwrap()).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for the end of the process, and of all others that write to its log.
    pub fn wait(&mut self) -> ExitStatus {
        eventually(|| self.reader.as_ref().unwrap().is_finished());
        self.child.wait().unwrap()
    }

    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.wait().success(), "{:#?}", self.log.all());
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
