use std::io::{self, BufRead, BufReader};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use may_swoole_testdb::TestDb;

use crate::DB;

const OWNER: &str = "MAY_SWOOLE_TESTDB_OWNER";

fn is_gone(port: u16, socket: &Path) -> bool {
    !socket.parent().unwrap().exists() && TcpStream::connect(("127.0.0.1", port)).is_err()
}

/// Runs the calling test again in a child, which holds a server in a static until `end` ends it.
fn leaves_nothing(end: fn(&mut Child)) {
    if env::var_os(OWNER).is_some() {
        eprintln!("{} {}", DB.port(), DB.socket().display());
        io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let mut owner = Command::new(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env(OWNER, "1")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(owner.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let (port, socket) = line.split_once(' ').unwrap();
    let (port, socket) = (port.parse().unwrap(), Path::new(socket));
    assert!(socket.exists());

    end(&mut owner);
    owner.wait().unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_gone(port, socket) {
        assert!(Instant::now() < deadline, "{socket:?} was left behind");
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn after_drop() {
    let db = TestDb::start();
    let (port, socket) = (db.port(), db.socket());
    drop(db);
    assert!(is_gone(port, &socket));
}

#[test]
fn after_exit() {
    leaves_nothing(|owner| drop(owner.stdin.take()));
}

#[test]
fn after_ctrl_c() {
    leaves_nothing(|owner| {
        let interrupt_group = format!("kill -INT -{}", owner.id());
        assert!(Command::new("sh").args(["-c", &interrupt_group]).status().unwrap().success());
    });
}

#[test]
fn after_kill() {
    leaves_nothing(|owner| owner.kill().unwrap());
}
