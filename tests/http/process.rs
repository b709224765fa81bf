//! What needs a process of its own: signals, logs, file descriptors and process-wide counts.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, ChildStdout, Command, Stdio};

use may_swoole::co;
use may_swoole::http::Router;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use serde_json::Value;

use crate::support::*;

const MODE: &str = "MAY_SWOOLE_TEST_SERVER";

pub fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
}

#[test]
#[ignore = "the other tests of this file run it as their server"]
fn child_server() {
    let Ok(mode) = std::env::var(MODE) else { return };
    let mut server = server().workers(2).max_connections(100_000);
    match mode.as_str() {
        "few files" => setrlimit(Resource::Nofile, Rlimit { current: Some(64), maximum: Some(64) }).unwrap(),
        "one at a time" => server = server.workers(1).worker_max_concurrency(1),
        "few coroutines" => {
            co::set_max_coroutine(2);
            server = server.workers(1).on_error(|_, response, failure| Ok(response.json(failure.message())?));
        }
        "traced" => {
            tracing_subscriber::fmt().with_writer(std::io::stderr).init();
            server = server.access_log(true).trusted_proxies(["127.0.0.1"]);
        }
        "impatient" => co::set_blocked_warning(Some(ms(50))),
        _ => {}
    }
    // The parent holds our stdin, so we cannot outlive it.
    std::thread::spawn(|| {
        _ = std::io::stdin().read(&mut [0]);
        std::process::exit(1);
    });
    #[cfg(feature = "websocket")]
    let server = server.on_message(|server, id, _| {
        server.push(id, "first")?;
        Ok(server.push(99.into(), "second")?)
    });
    let say = |line: String| Ok(writeln!(std::io::stdout(), "\nserver: {line}")?);
    server
        .router(troubled_routes())
        .on_start(move |server| say(server.local_addr().to_string()))
        .on_shutdown(move |_| say("shutdown".into()))
        .on_request(move |request, response| {
            match request.path() {
                "/error" => return Err("the disk is full".into()),
                "/panic" => panic!("out of cheese"),
                "/work" => {
                    say(request.query().get("id").unwrap_or_default().into())?;
                    co::sleep(ms(5))?;
                    return Ok(response.end("{}")?);
                }
                "/until-stop" => {
                    say("held".into())?;
                    while !request.server().is_stopping() {
                        co::sleep(ms(5))?;
                    }
                    co::sleep(ms(50))?;
                }
                _ => {}
            }
            Ok(response.json(&request.server().stats())?)
        })
        .start()
        .unwrap();
}

fn troubled_routes() -> Router {
    fn descend(depth: u64) -> u64 {
        if depth == u64::MAX { 0 } else { std::hint::black_box(descend(depth + 1)) + 1 }
    }
    Router::new()
        .get("/talk/{id}", |request, response| {
            let id: u32 = request.param("id")?;
            co::defer(move || tracing::info!("deferred {id}"));
            co::sleep(ms(5))?;
            tracing::info!("said {id}");
            Ok(response.end("ok")?)
        })
        .get("/block/{id}", |_, _| {
            loop {
                std::thread::park();
            }
        })
        .get("/recurse/{id}", |_, response| Ok(response.json(&descend(0))?))
}

struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
    address: SocketAddr,
}

impl Process {
    fn start(mode: &str) -> Self {
        raise_file_limit();
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "process::child_server", "--ignored", "--nocapture"])
            .envs([(MODE, mode), ("RUST_BACKTRACE", "full")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let address = next_line(&mut output).unwrap().parse().unwrap();
        Self { child, output, address }
    }

    fn stats(&self) -> Value {
        serde_json::from_slice(&Client::at(self.address).get("/").body).unwrap()
    }

    /// Sends `signal`, expects a clean exit, and returns the lines said and the log.
    fn stop(&mut self, signal: Signal) -> (Vec<String>, String) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        let said: Vec<_> = std::iter::from_fn(|| next_line(&mut self.output)).collect();
        let log = std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap();
        let _stdin = self.child.stdin.take();
        assert_eq!(self.child.wait().unwrap().code(), Some(0), "{log}");
        assert_eq!(said.last().map(String::as_str), Some("shutdown"));
        (said, log)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn next_line(output: &mut impl BufRead) -> Option<String> {
    output.lines().find_map(|line| Some(line.unwrap().strip_prefix("server: ")?.to_owned()))
}

#[test]
fn sigterm_under_load_loses_no_request_that_a_handler_had_started() {
    let mut server = Process::start("");
    let address = server.address;
    let load = move |client: usize| {
        let mut stream = BufReader::new(TcpStream::connect(address).ok()?);
        let mut answered = Vec::new();
        for id in (0..).map(|n| format!("{client}-{n}")) {
            let sent =
                stream.get_mut().write_all(format!("GET /work?id={id} HTTP/1.1\r\nHost: test\r\n\r\n").as_bytes());
            let mut reply = Vec::new();
            if sent.and_then(|()| stream.read_until(b'}', &mut reply)).is_err() || !reply.ends_with(b"}") {
                break;
            }
            assert!(reply.starts_with(b"HTTP/1.1 200"));
            answered.push(id);
        }
        Some(answered)
    };
    let clients: Vec<_> = (0..32).map(|client| std::thread::spawn(move || load(client))).collect();
    let mut started: BTreeSet<_> = std::iter::from_fn(|| next_line(&mut server.output)).take(500).collect();
    started.extend(server.stop(Signal::TERM).0.into_iter().filter(|line| line != "shutdown"));
    let answered: BTreeSet<_> = clients.into_iter().filter_map(|client| client.join().unwrap()).flatten().collect();
    assert!(started.len() >= 500);
    assert_eq!(started, answered);
}

#[test]
fn at_a_signal_the_running_request_gets_200_and_the_queued_one_503() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut server = Process::start("one at a time");
        let (mut running, mut queued) = (Client::at(server.address), Client::at(server.address));
        queued.get("/");
        running.ask("/until-stop");
        assert_eq!(next_line(&mut server.output).unwrap(), "held");
        // The interim reply shows that the server has this request.
        queued
            .send("POST /until-stop HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n")
            .head();
        queued.send("x");
        server.stop(signal);
        assert_eq!(running.reply().status, 200);
        assert_eq!(queued.reply().brief(), (503, "the server is shutting down\n"));
    }
}

#[test]
fn failures_are_logged_with_their_request_and_a_backtrace_fits_the_stack() {
    let mut server = Process::start("");
    for target in ["/error?token=secret", "/panic"] {
        assert_eq!(Client::at(server.address).get(target).status, 500);
    }
    let (_, log) = server.stop(Signal::TERM);
    assert!(log.contains("GET /error failed: the disk is full") && !log.contains("secret"), "{log}");
    assert!(log.contains("GET /panic failed: panicked: out of cheese") && log.contains("stack backtrace"), "{log}");
}

#[test]
fn each_request_has_a_span_of_its_own_and_a_line_in_the_access_log() {
    let mut server = Process::start("traced");
    let mut clients = Vec::from_iter((0..20).map(|_| Client::at(server.address)));
    for (id, client) in clients.iter_mut().enumerate() {
        client.send(format!("GET /talk/{id}?token=secret HTTP/1.1\r\nHost: test\r\nUser-Agent: tester\r\n"));
        client.send("X-Forwarded-For: 192.0.2.7\r\n\r\n");
    }
    clients.iter_mut().for_each(|client| assert_eq!(client.reply().status, 200));
    let (_, log) = server.stop(Signal::TERM);
    for id in 0..20 {
        for said in ["said", "deferred"] {
            let line = format!("INFO request{{method=GET path=\"/talk/{id}\"}}: http::process: {said} {id}\n");
            assert!(log.contains(&line), "{log}");
        }
        let fields =
            format!(r#"client=192.0.2.7 method=GET path="/talk/{id}" route="/talk/{{id}}" status=200 bytes=2"#);
        assert_eq!(log.matches(&format!("INFO may_swoole::access: {fields} duration_ms=")).count(), 1, "{log}");
    }
    assert!(log.contains(r#"user_agent="tester""#) && !log.contains("secret"), "{log}");
}

#[test]
fn a_blocked_worker_and_a_stack_overflow_name_the_route() {
    for (target, route) in [("/block/1", "GET /block/{id}"), ("/recurse/1", "GET /recurse/{id}")] {
        let mut server = Process::start("impatient");
        let mut client = Client::at(server.address);
        client.ask(target);
        let (found, report) = std::sync::mpsc::channel();
        let log = BufReader::new(server.child.stderr.take().unwrap());
        std::thread::spawn(move || log.lines().map_while(Result::ok).try_for_each(|line| found.send(line)));
        let mut lines = std::iter::from_fn(|| report.recv_timeout(AGES).ok());
        let problem = if target == "/block/1" { "blocked" } else { "stack" };
        assert!(
            lines.any(|line| line.contains(problem) && line.contains(&format!("{route} at tests/http/process.rs:")))
        );
    }
}

#[test]
fn ten_thousand_idle_connections_hold_no_coroutine() {
    let mut server = Process::start("");
    let before = server.stats();
    let connect = |_| {
        let mut client = Client::at(server.address);
        assert_eq!(client.get("/").status, 200);
        client
    };
    let mut clients: Vec<_> = (0..10_000).map(connect).collect();
    let after = server.stats();
    assert!(after["connection_num"].as_u64() > Some(10_000), "{after}");
    assert_eq!((&after["coroutine_num"], &after["concurrency"]), (&before["coroutine_num"], &1.into()));
    assert_eq!(clients[0].get("/").status, 200);
    server.stop(Signal::TERM);
}

#[test]
fn at_max_coroutine_a_request_gets_a_503() {
    let mut server = Process::start("few coroutines");
    let mut running = Client::at(server.address);
    running.ask("/until-stop");
    next_line(&mut server.output);
    assert_eq!(Client::at(server.address).get("/").brief(), (503, r#""the server is busy""#));
    server.stop(Signal::TERM);
    assert_eq!(running.reply().status, 200);
}

#[cfg(target_os = "linux")]
#[test]
fn running_out_of_file_descriptors_neither_spins_nor_ends_the_server() {
    let mut server = Process::start("few files");
    let mut early = Client::at(server.address);
    early.get("/");
    let crowd: Vec<_> = (0..100).map(|_| Client::at(server.address)).collect();
    let proc = format!("/proc/{}", server.child.id());
    eventually(|| std::fs::read_dir(format!("{proc}/fd")).unwrap().count() >= 64);
    let cpu_ticks = || -> u64 {
        let stat = std::fs::read_to_string(format!("{proc}/stat")).unwrap();
        stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    };
    let before = cpu_ticks();
    std::thread::sleep(ms(1000));
    assert!(cpu_ticks() - before < 15, "a busy loop uses up to 100 ticks a second");
    assert_eq!(early.get("/").status, 200);
    drop(crowd);
    assert_eq!(Client::at(server.address).get("/").status, 200);
    assert!(server.stop(Signal::TERM).1.contains("Too many open files"));
}

#[cfg(feature = "websocket")]
#[test]
fn a_failed_push_and_an_unreadable_request_are_logged() {
    let mut server = Process::start("");
    let mut socket = tungstenite::client("ws://test/", Client::at(server.address).0.into_inner()).unwrap().0;
    // The second answer shows that the sender stays connected.
    for _ in 0..2 {
        socket.send("go".into()).unwrap();
        assert_eq!(socket.read().unwrap(), "first".into());
    }
    drop(socket);
    assert!(Client::at(server.address).ask("/a b").rest().starts_with("HTTP/1.1 400"));
    let (_, log) = server.stop(Signal::TERM);
    assert!(log.contains("on_message failed: connection 99 has left"), "{log}");
    assert!(log.contains("refused a request from 127.0.0.1"), "{log}");
}
