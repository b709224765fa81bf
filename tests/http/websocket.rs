use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use may_swoole::http::{ConnectionId, ErrorKind, Server, ServerHandle};
use tungstenite::{Message, WebSocket};

use crate::support::*;

pub const UPGRADE: &str = "Connection: keep-alive, Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
                       Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";

pub fn connect(server: &ServerHandle, target: &str) -> WebSocket<TcpStream> {
    let stream = Client::to(server).0.into_inner();
    tungstenite::client(format!("ws://{}{target}", server.local_addr()), stream).unwrap().0
}

pub fn close_code(socket: &mut WebSocket<TcpStream>) -> u16 {
    match socket.read().unwrap() {
        Message::Close(Some(frame)) => frame.code.into(),
        other => panic!("expected a close frame, got {other:?}"),
    }
}

/// Echoes, and records opens and closes.
pub fn echoer(events: &Events) -> Server {
    let (opened, closed) = (events.clone(), events.clone());
    server()
        .on_open(move |_, id, request| {
            opened.add(format_args!("open {id} {}", request.path()));
            Ok(())
        })
        .on_message(|server, id, message| match message.text() {
            Some("panic") => panic!("on purpose"),
            Some("bye") => Ok(server.push(id, "last").and_then(|()| server.disconnect(id, 4000, &"é".repeat(100)))?),
            _ => Ok(server.push(id, message)?),
        })
        .on_close(move |server, id| {
            closed.add(format_args!("close {id} {}", server.is_established(id)));
            Ok(())
        })
}

#[test]
fn open_message_and_close() {
    let events = Events::default();
    let server = echoer(&events).spawn().unwrap();
    let mut socket = connect(&server, "/room");
    for message in [Message::text("héllo"), Message::binary(vec![0xff; 1 << 20]), Message::text("")] {
        socket.send(message.clone()).unwrap();
        assert!(socket.read().unwrap() == message);
    }
    socket.send(Message::Ping("p".into())).unwrap();
    assert_eq!(socket.read().unwrap(), Message::Pong("p".into()));
    assert_eq!(get(&server, "/plain").text(), "GET /plain ");
    socket.close(None).unwrap();
    assert!(socket.read().unwrap().is_close());
    events.expect(&["open 1 /room", "close 1 false"]);

    drop(connect(&server, "/vanishing"));
    events.expect(&["open 1 /room", "close 1 false", "open 2 /vanishing", "close 2 false"]);
    assert_eq!(server.push(ConnectionId(2), "late").unwrap_err().kind(), ErrorKind::Disconnected);
}

#[test]
fn push_reaches_any_connection_from_any_worker_or_thread_in_order() {
    let server = server().workers(3).on_message(|server, _, message| Ok(server.broadcast(message)?)).spawn().unwrap();
    let mut sockets: Vec<_> = (0..3).map(|_| connect(&server, "/")).collect();
    eventually(|| server.connections().len() == 3);
    assert_eq!(server.stats().worker_connection_num, [1; 3]);
    server.broadcast("from the test").unwrap();
    (0..200).for_each(|n| sockets[0].send(n.to_string().into()).unwrap());
    for socket in &mut sockets {
        assert_eq!(socket.read().unwrap(), "from the test".into());
        (0..200).for_each(|n| assert_eq!(socket.read().unwrap(), n.to_string().into()));
    }
}

#[test]
fn a_connection_is_closed_with_the_code_that_fits() {
    let server = echoer(&Events::default()).max_body_size(100).spawn().unwrap();
    let (mut bystander, mut leaving) = (connect(&server, "/"), connect(&server, "/"));
    leaving.send("bye".into()).unwrap();
    assert_eq!((leaving.read().unwrap(), close_code(&mut leaving)), ("last".into(), 4000));
    for (message, code) in [("panic".to_owned(), 1011), ("x".repeat(101), 1009)] {
        let mut socket = connect(&server, "/");
        socket.send(message.into()).unwrap();
        assert_eq!(close_code(&mut socket), code);
    }
    bystander.send("still here".into()).unwrap();
    assert_eq!(bystander.read().unwrap(), "still here".into());
}

#[test]
fn a_stop_or_silence_says_going_away_and_runs_on_close() {
    let events = Events::default();
    let server = echoer(&events).spawn().unwrap();
    let mut socket = connect(&server, "/");
    events.expect(&["open 1 /"]);
    server.stop().unwrap();
    assert_eq!(events.all(), ["open 1 /", "close 1 false"]);
    assert_eq!(close_code(&mut socket), 1001);

    let server = echoer(&events).idle_timeout(ms(50)).spawn().unwrap();
    assert_eq!(close_code(&mut connect(&server, "/")), 1001);
}

#[test]
fn the_handshake_can_refuse_and_picks_a_subprotocol() {
    let server = server().websocket_subprotocols(["v1", "v2"]).on_handshake(|request| Ok(request.path() == "/yes"));
    let server = server.spawn().unwrap();
    assert_eq!(request(&server, "GET /no", UPGRADE, "").status, 403);
    assert_eq!(request(&server, "GET /yes", "Upgrade: websocket\r\n", "").status, 400);
    let reply = request(&server, "GET /yes", &format!("{UPGRADE}Sec-WebSocket-Protocol: v3, v2, v1\r\n"), "");
    assert_eq!((reply.status, reply.header("sec-websocket-protocol")), (101, Some("v2")));
    assert_eq!(reply.header("sec-websocket-accept"), Some("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="));
}

#[test]
fn a_client_that_does_not_read_is_dropped_with_little_buffered() {
    let events = Events::default();
    let server = echoer(&events).push_buffer_size(1 << 18).push_timeout(ms(100)).spawn().unwrap();
    let _deaf = connect(&server, "/");
    events.expect(&["open 1 /"]);
    let pushed = (0..4096).take_while(|_| server.push(ConnectionId(1), vec![0; 1 << 16]).is_ok()).count();
    // What the kernel takes counts too: megabytes there would hide a slow reader's progress.
    assert!(pushed << 16 < 1 << 20, "{pushed} messages were taken");
    events.expect(&["open 1 /", "close 1 false"]);
}

#[test]
fn a_burst_larger_than_the_buffer_reaches_a_client_that_reads() {
    let server = server()
        .push_buffer_size(1000)
        .push_timeout(AGES)
        .on_open(|server, id, _| Ok((0..100).try_for_each(|n| server.push(id, vec![n; 100_000]))?));
    let server = server.spawn().unwrap();
    let mut socket = connect(&server, "/");
    (0..100).for_each(|n| assert!(socket.read().unwrap().into_data() == vec![n; 100_000]));
}

#[test]
fn a_flood_of_messages_starts_a_bounded_number_of_coroutines() {
    let (gate, started) = (Gate::new(), Arc::new(AtomicUsize::new(0)));
    let (held, counter) = (gate.clone(), started.clone());
    let server = server().on_message(move |_, _, _| {
        counter.fetch_add(1, SeqCst);
        Ok(held.pass()?)
    });
    let server = server.spawn().unwrap();
    let mut socket = connect(&server, "/");
    (0..500).for_each(|_| socket.send("work".into()).unwrap());
    eventually(|| started.load(SeqCst) >= 32);
    assert_eq!(settled(|| started.load(SeqCst)), 32);
    gate.open();
    eventually(|| started.load(SeqCst) == 500);
}

/// Connects clients one by one, so that their ids are 1 and up.
fn connect_in_order<const N: usize>(server: &ServerHandle) -> [WebSocket<TcpStream>; N] {
    std::array::from_fn(|earlier| {
        let socket = connect(server, "/");
        eventually(|| server.connections().len() == earlier + 1);
        socket
    })
}

#[test]
fn no_client_waits_for_those_that_have_stopped_reading() {
    let server = echoer(&Events::default()).push_buffer_size(1 << 20).push_timeout(AGES * 10).send_timeout(AGES * 10);
    let server = server.spawn().unwrap();
    let [_deaf @ .., mut healthy] = connect_in_order::<7>(&server);
    let megabyte = may_swoole::http::Message::from(vec![7; 1 << 20]);
    std::thread::scope(|scope| {
        scope.spawn(|| (0..64).for_each(|_| server.broadcast(megabyte.clone()).unwrap()));
        (0..64).for_each(|_| assert_eq!(healthy.read().unwrap().len(), 1 << 20));
    });
    // The others fell too far behind.
    assert_eq!(server.connections(), [ConnectionId(7)]);
}

#[test]
fn a_client_that_pauses_misses_nothing_and_holds_up_nobody() {
    let server = echoer(&Events::default()).push_timeout(AGES).spawn().unwrap();
    let [mut pausing, mut healthy] = connect_in_order(&server);
    for n in 0..20 {
        server.broadcast(vec![n; 1 << 20]).unwrap();
        assert_eq!(healthy.read().unwrap().into_data()[0], n);
    }
    (0..20).for_each(|n| assert!(pausing.read().unwrap().into_data() == vec![n; 1 << 20]));
}

#[test]
fn a_broadcast_to_nobody_who_reads_ends_by_dropping_them() {
    let server = echoer(&Events::default()).push_timeout(ms(100)).spawn().unwrap();
    let _deaf = connect_in_order::<3>(&server);
    let megabyte = may_swoole::http::Message::from(vec![7; 1 << 20]);
    let sent = (0..100).take_while(|_| server.broadcast(megabyte.clone()).is_ok() && !server.connections().is_empty());
    assert!(sent.count() < 64);
    assert_eq!(server.connections(), []);
}

#[test]
fn a_large_message_is_shared_by_its_recipients_and_let_go_once_sent() {
    let server = echoer(&Events::default()).push_timeout(AGES).spawn().unwrap();
    let mut sockets = connect_in_order::<3>(&server);
    // It is too large for the kernel's buffers.
    let payload = may_swoole::http::Bytes::from(vec![7; 15 << 20]);
    server.broadcast(payload.clone()).unwrap();
    for socket in &mut sockets {
        socket.get_ref().peek(&mut [0]).unwrap();
    }
    for socket in &mut sockets {
        assert!(!payload.is_unique(), "the server sends from a copy");
        assert!(socket.read().unwrap().into_data() == payload);
    }
    eventually(|| payload.is_unique());
}

#[test]
fn one_call_pushes_to_a_list_past_those_who_have_left() {
    let server = echoer(&Events::default()).spawn().unwrap();
    let [gone, mut listed, mut unlisted] = connect_in_order(&server);
    drop(gone);
    eventually(|| !server.is_established(1.into()));
    server.push_all([1, 99, 2].map(ConnectionId::from), "listed").unwrap();
    server.push_all(server.connections(), "all").unwrap();
    assert_eq!([listed.read().unwrap(), unlisted.read().unwrap()], ["listed".into(), "all".into()]);
    assert_eq!((u64::from(ConnectionId(2)), "2".parse()), (2, Ok(ConnectionId(2))));
}
