use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rustix::process::{Pid, Signal, kill_process};

use crate::program::Program;
use crate::support::*;

/// Starts a supervised program, and waits until the supervisor knows that it serves.
fn supervised() -> Program {
    let program = Program::start("supervised");
    program.log.wait_for("singleton begins");
    program
}

fn exists(pid: Pid) -> bool {
    std::path::Path::new(&format!("/proc/{pid}")).exists()
}

/// Points the program's link to a shell script.
fn deploy(program: &Program, name: &str, script: &str) {
    let release = program.path.with_file_name(name);
    // A file that this process had open for writing could be busy in another test's fork.
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#;
    assert!(Command::new("sh").args(["-c", write]).arg(&release).arg(script).status().unwrap().success());
    std::fs::remove_file(&program.path).unwrap();
    symlink(release, &program.path).unwrap();
}

/// Asks without pause and never twice for one request. Returns the processes that answered.
fn load(address: SocketAddr, keeps_alive: bool, is_done: &AtomicBool) -> BTreeSet<String> {
    let (mut connection, mut answers) = (None, BTreeSet::new());
    while !is_done.load(SeqCst) {
        let stream = connection.get_or_insert_with(|| BufReader::new(connect(address)));
        stream.get_mut().write_all(b"GET /work HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
        let mut reply = String::new();
        while !reply.ends_with("\r\n\r\n") {
            assert!(stream.read_line(&mut reply).unwrap() > 0, "the connection closed under a request");
        }
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
        let mut body = Vec::new();
        stream.read_until(b'.', &mut body).unwrap();
        answers.insert(String::from_utf8(body).unwrap());
        connection.take_if(|_| !keeps_alive || reply.contains("connection: close"));
    }
    answers
}

#[test]
fn ten_reloads_under_load_fail_no_request_and_never_run_a_job_twice() {
    let second = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as usize;
    let first_second = second();
    let mut program = supervised();
    let (address, is_done) = (program.address(0), AtomicBool::new(false));
    let answers = std::thread::scope(|scope| {
        let is_done = &is_done;
        let clients = Vec::from_iter((0..8).map(|client| scope.spawn(move || load(address, client % 2 == 0, is_done))));
        let ending = scopeguard::guard((), |()| is_done.store(true, SeqCst));
        for reloads in 1..=10 {
            let old = program.serving_pid();
            if reloads % 2 == 0 {
                program.signal(Signal::USR1)
            } else {
                drop(program.get("/reload"))
            }
            eventually(|| !exists(old) && program.log.with("singleton begins").len() > reloads);
        }
        drop(ending);
        BTreeSet::from_iter(clients.into_iter().flat_map(|client| client.join().unwrap()))
    });
    assert!(answers.len() >= 10, "{answers:?}");
    program.stop();
    let steps = Vec::from_iter(program.log.with("singleton").iter().map(|line| line.contains("begins")));
    assert!(program.log.with("tick").len() <= second() - first_second);
    assert_eq!(steps, [true, false].repeat(11));
    assert_eq!(program.log.with("warning").len(), program.log.with("skips a run").len(), "{:#?}", program.log.all());
    assert!(TcpStream::connect(address).is_err());
}

#[test]
fn a_reload_runs_the_binary_on_disk_and_waits_for_a_request_that_is_on_its_way() {
    let mut program = supervised();
    let (old, slow_client) = (program.get("/"), connect(program.address(0)));
    // Connections are accepted in order.
    program.get("/");
    deploy(&program, "two", &format!("VERSION=two exec {:?} \"$@\"", std::env::current_exe().unwrap()));
    program.signal(Signal::USR1);
    program.log.wait_for("singleton ends");
    assert_eq!(get_on(slow_client, "/").unwrap(), old);
    eventually(|| program.get("/").ends_with(" two."));
    program.stop();
}

#[test]
fn a_binary_that_fails_to_start_neither_replaces_the_server_nor_follows_its_crash() {
    let mut program = supervised();
    let old = program.serving_pid();
    deploy(&program, "broken", "exit 3");
    program.signal(Signal::USR1);
    program.log.wait_for("the reload failed, and the old server goes on: the new one ended with exit status: 3");
    std::fs::remove_file(&program.path).unwrap();
    program.signal(Signal::USR1);
    program.log.wait_for("the reload failed: cannot run");
    assert_eq!(program.serving_pid(), old);
    kill_process(old, Signal::KILL).unwrap();
    eventually(|| !exists(old));
    let new = program.serving_pid();
    assert_ne!(new, old);
    assert_eq!(std::fs::read_to_string(format!("/proc/{new}/comm")).unwrap(), "server\n");
    program.stop();
}

#[test]
fn after_a_stack_overflow_the_next_request_is_answered() {
    let mut program = supervised();
    for (crashes, pause) in [(1, "100ms"), (2, "200ms")] {
        let old = program.serving_pid();
        assert!(get_on(connect(program.address(0)), "/overflow").is_err());
        program.log.wait_for(&format!("starts again in {pause}"));
        assert_ne!(program.serving_pid(), old);
        eventually(|| program.log.with("singleton begins").len() > crashes);
    }
    let old = program.serving_pid();
    kill_process(old, Signal::TERM).unwrap();
    eventually(|| !exists(old));
    assert_ne!(program.serving_pid(), old);
    program.stop();
}

#[test]
fn only_the_second_ctrl_c_cuts_off_the_work_of_a_child_that_a_reload_has_retired() {
    let mut program = supervised();
    let (old, idle) = (program.serving_pid(), connect(program.address(0)));
    program.get("/background");
    program.signal(Signal::USR1);
    assert_eq!(std::io::read_to_string(idle).unwrap(), "");
    let new = program.serving_pid();
    program.signal(Signal::INT);
    eventually(|| !exists(new));
    assert!(exists(old) && program.log.with("had not ended").is_empty(), "{:#?}", program.log.all());
    program.signal(Signal::INT);
    assert!(program.wait().success());
    program.log.wait_for("had not ended when the server stopped");
}

#[test]
fn input_and_signals_pass_through_and_no_child_outlives_the_supervisor() {
    for (signal, code) in [(Signal::INT, Some(0)), (Signal::HUP, Some(129)), (Signal::KILL, None)] {
        let mut program = Program::start_by(&["env", "--default-signal"], "supervised");
        program.log.wait_for("singleton begins");
        program.child.stdin.as_ref().unwrap().write_all(b"hello\n").unwrap();
        program.log.wait_for("input hello");
        // In the session of a terminal, the read would have suspended it.
        let child = program.serving_pid();
        assert_eq!(rustix::process::getsid(Some(child)), Ok(child));
        program.signal(signal);
        assert_eq!(program.wait().code(), code);
    }
}

#[test]
fn the_supervisor_ends_with_a_server_that_shuts_down_and_not_with_an_ignored_signal() {
    let mut program = Program::start_by(&["nohup"], "supervised");
    program.log.wait_for("singleton begins");
    program.signal(Signal::HUP);
    program.signal(Signal::USR1);
    eventually(|| program.log.with("singleton begins").len() == 2);
    program.get("/shutdown");
    assert!(program.wait().success());
}

#[test]
#[ignore = "needs the right to make a pid namespace"]
fn it_works_as_pid_1() {
    let mut program = Program::start_by(&["unshare", "--map-root-user", "--pid", "--kill-child"], "supervised");
    program.log.wait_for("singleton begins");
    let children_of = |pid: u32| {
        let listed = Command::new("pgrep").args(["-P", &pid.to_string()]).output().unwrap().stdout;
        Vec::from_iter(String::from_utf8(listed).unwrap().lines().map(|pid| pid.parse::<u32>().unwrap()))
    };
    let init = children_of(program.child.id())[0];
    let signal = |signal| kill_process(Pid::from_raw(init as i32).unwrap(), signal).unwrap();
    deploy(&program, "two", &format!("(sleep 0.1 &); VERSION=two exec {:?} \"$@\"", std::env::current_exe().unwrap()));
    signal(Signal::USR1);
    // The orphan is collected too.
    eventually(|| program.get("/").ends_with(" two.") && children_of(init).len() == 1);
    signal(Signal::TERM);
    assert!(program.wait().success());
}
