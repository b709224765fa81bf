use std::io::{self, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use may_swoole::co;
use may_swoole::server::{ConnectionId, ErrorKind, Framing, Server, TcpClient, TcpPort};

use crate::support::*;

fn numbered(number: u32) -> Vec<u8> {
    by_length().pack(number.to_be_bytes().repeat(4096)).unwrap()
}

#[test]
fn a_client_that_reads_late_is_slowed_down_and_gets_every_reply_in_order() {
    const PACKETS: u32 = 3000;
    let server = server_on(echo(by_length()).send_buffer_size(20_000)).spawn().unwrap();
    let client = Arc::new(TcpClient::connect(server.local_addr(), by_length()).unwrap());
    let sending =
        std::thread::spawn(with!(client => move || (0..PACKETS).try_for_each(|number| client.send(numbered(number)))));
    eventually(|| server.stats().concurrency == 32);
    assert!(server.stats().request_count < PACKETS.into());
    for number in 0..PACKETS {
        assert!(client.recv().unwrap().unwrap() == numbered(number), "packet {number} is out of place");
    }
    sending.join().unwrap().unwrap();
}

#[test]
fn a_client_that_never_reads_is_dropped() {
    let events = Events::default();
    let port = TcpPort::new(ANY).send_timeout(ms(100)).on_close(with!(events => move |server, id| {
        events.done(format!("closed {}", server.client_addr(id).unwrap()))
    }));
    let server = server_on(port).spawn().unwrap();
    let client = connect(server.local_addr());
    eventually(|| server.exists(ConnectionId(1)));
    let sends = (0..1000).map(|_| server.send(ConnectionId(1), vec![0; 1 << 20]));
    assert_eq!(sends.collect::<Result<(), _>>().unwrap_err().kind(), ErrorKind::Disconnected);
    events.wait_for(&format!("closed {}", client.local_addr().unwrap()));
    eventually(|| server.client_addr(ConnectionId(1)).is_none());
}

#[test]
fn a_failed_callback_closes_only_its_own_connection() {
    let port = TcpPort::new(ANY).framing(by_line()).on_receive(|server, id, packet| match &packet[..] {
        b"panic\r\n" => panic!("on purpose"),
        b"error\r\n" => Err("on purpose".into()),
        b"stranger\r\n" => Ok(server.send(ConnectionId(999), packet)?),
        _ => Ok(server.send(id, packet)?),
    });
    let server = server_on(port).spawn().unwrap();
    for (request, next) in [("panic", None), ("error", None), ("stranger", Some("b"))] {
        let client = TcpClient::connect(server.local_addr(), by_line()).unwrap();
        client.send(format!("a\r\n{request}\r\nb\r\n")).unwrap();
        assert_eq!((line(&client).as_deref(), line(&client).as_deref()), (Some("a"), next));
    }
}

#[test]
fn neither_the_idle_timeout_nor_a_stop_closes_under_a_running_callback() {
    let (gate, closes) = (Gate::new(), Arc::new(AtomicU32::new(0)));
    let port = TcpPort::new(ANY).framing(by_line()).idle_timeout(ms(1000)).on_receive(
        with!(gate => move |server, id, packet| {
            gate.pass();
            Ok(server.send(id, packet)?)
        }),
    );
    let port = port.on_close(with!(closes => move |_, _| {
        closes.fetch_add(1, SeqCst);
        Ok(())
    }));
    let server = server_on(port).spawn().unwrap();
    let busy = TcpClient::connect(server.local_addr(), by_line()).unwrap();
    busy.send("slow\r\n").unwrap();
    eventually(|| server.stats().concurrency == 1);
    assert_eq!(line(&TcpClient::connect(server.local_addr(), by_line()).unwrap()), None);
    server.shutdown();
    gate.open();
    assert_eq!((line(&busy).as_deref(), line(&busy)), (Some("slow"), None));
    drop(busy);
    server.wait().unwrap();
    assert_eq!(closes.load(SeqCst), 2);
}

#[test]
fn the_client_loses_nothing_to_a_timeout_and_names_a_bad_stream() {
    let listener = TcpListener::bind(ANY).unwrap();
    let pair = || {
        (
            TcpClient::connect(listener.local_addr().unwrap(), by_line().max_length(8)).unwrap(),
            listener.accept().unwrap().0,
        )
    };
    let (client, mut peer) = pair();
    peer.write_all(b"ab").unwrap();
    assert!(co::timeout(ms(20), || client.recv()).is_err());
    peer.write_all(b"c\r\nhalf").unwrap();
    drop(peer);
    assert_eq!(line(&client).unwrap(), "abc");
    assert_eq!(client.recv().unwrap_err().kind(), io::ErrorKind::UnexpectedEof);

    let (client, mut peer) = pair();
    peer.write_all(b"far too long").unwrap();
    assert_eq!(client.recv().unwrap_err().to_string(), "a packet is longer than max_length (8)");
}

#[test]
fn a_framing_that_cannot_work_fails_the_start() {
    let error = |framing| Server::new(echo(framing)).spawn().err().unwrap().to_string();
    assert_eq!(error(Framing::end_mark("")), "the end mark is empty");
    assert!(error(by_length().max_length(3)).starts_with("max_length is 3, but must be in 4..="));
}
