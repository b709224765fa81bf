use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use may_swoole_testdb::{Fault, Pipelining, Relay};
use mysql::prelude::Queryable;

use crate::{DB, connect};

fn echo_relay() -> Relay {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let relay = Relay::to(listener.local_addr().unwrap().port());
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || io::copy(&mut &socket, &mut &socket));
        }
    });
    relay
}

fn send(relay: &Relay, bytes: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(("127.0.0.1", relay.port())).unwrap();
    socket.write_all(bytes).unwrap();
    socket
}

/// Up to `length` bytes; fewer if the relay closes the socket.
fn receive(socket: &TcpStream, length: u64) -> Vec<u8> {
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut bytes = Vec::new();
    socket.take(length).read_to_end(&mut bytes).unwrap();
    bytes
}

fn is_silent(socket: &TcpStream) -> bool {
    socket.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    socket.peek(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

#[test]
fn delays_add_up_and_do_not_limit_throughput() {
    let relay = echo_relay();
    let delay = Duration::from_millis(400);
    relay.delay_connects(delay);
    relay.delay_requests(delay);
    relay.delay_replies(delay);
    let bytes: Vec<u8> = (0..16 << 20).map(|n: u32| (n % 251) as u8).collect();
    let start = Instant::now();
    assert!(receive(&send(&relay, &bytes), bytes.len() as u64) == bytes);
    // One delay for each 64 KiB would take 100 s.
    assert!((3 * delay..Duration::from_secs(50)).contains(&start.elapsed()));
}

#[test]
fn freezing_holds_old_and_new_connections_and_loses_nothing() {
    let relay = echo_relay();
    let mut old = send(&relay, b"a");
    assert_eq!(receive(&old, 1), b"a");
    relay.freeze();
    old.write_all(b"b").unwrap();
    let new = send(&relay, b"c");
    assert!(is_silent(&old) && is_silent(&new));
    relay.resume();
    assert_eq!([receive(&old, 1), receive(&new, 1)], [b"b", b"c"]);
    assert_eq!(relay.accepted(), 2);
    relay.cut_all();
    assert_eq!([receive(&old, 1), receive(&new, 1)], [b"", b""]);
}

#[test]
fn a_held_reply_stalls_one_connection_once() {
    let relay = echo_relay();
    let gate = relay.inject(Fault::hold_reply("hold").after_bytes(2));
    assert_eq!(receive(&send(&relay, b"pass"), 4), b"pass");
    assert!(!gate.is_triggered());
    let held = send(&relay, b"hold");
    gate.wait_for_reply();
    assert_eq!(receive(&held, 2), b"ho");
    assert_eq!(receive(&send(&relay, b"hold"), 4), b"hold");
    assert!(is_silent(&held));
    gate.release();
    assert_eq!(receive(&held, 2), b"ld");
}

#[test]
fn a_command_whose_reply_is_dropped_has_run() {
    let relay = echo_relay();
    relay.retarget(DB.port());
    let url = relay.url(&DB.create_database());
    let gate = relay.inject(Fault::drop_reply("CREATE"));
    assert!(connect(&url).unwrap().query_drop("CREATE TABLE t SELECT 7 AS n").is_err());
    gate.wait();
    assert_eq!(connect(&url).unwrap().query_first("SELECT n FROM t").unwrap(), Some(7));
}

#[test]
fn it_can_act_as_a_proxy_without_pipelining() {
    const PING: &[u8] = b"\x01\0\0\0\x0e";
    const CLOSE_STATEMENT: &[u8] = b"\x05\0\0\0\x19\x01\0\0\0";
    let relay = echo_relay();
    relay.set_pipelining(Pipelining::FirstCommandOnly);
    let socket = send(&relay, &[CLOSE_STATEMENT, PING, PING].concat());
    assert_eq!(receive(&socket, 14), [CLOSE_STATEMENT, PING].concat());
    assert!(is_silent(&socket));

    relay.set_pipelining(Pipelining::CloseOnSecondCommand);
    assert_eq!(receive(&send(&relay, &[PING, PING].concat()), 5), b"");
    relay.retarget(DB.port());
    assert_eq!(connect(&relay.url(&DB.url())).unwrap().exec_first("SELECT ?", (1,)).unwrap(), Some(1));
}

#[test]
fn a_connection_that_has_ended_is_let_go_whatever_held_it() {
    let relay = echo_relay();
    let wait_for_open = |count| {
        let start = Instant::now();
        while relay.open() != count {
            assert!(start.elapsed() < Duration::from_secs(60), "{} connections are open", relay.open());
            thread::sleep(Duration::from_millis(2));
        }
    };
    for delay in [0, 1].map(Duration::from_millis) {
        relay.delay_requests(delay);
        relay.delay_replies(delay);
        for fault in [Fault::hold_reply("x"), Fault::hold_reply("x").after_bytes(1), Fault::drop_reply("x")] {
            let gate = relay.inject(fault);
            let socket = send(&relay, b"xy");
            gate.wait_for_reply();
            drop(socket);
            wait_for_open(0);
        }
    }
    relay.freeze();
    let _socket = send(&relay, b"x");
    wait_for_open(1);
    relay.cut_all();
    wait_for_open(0);
}
