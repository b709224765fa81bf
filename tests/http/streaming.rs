use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::support::*;

#[test]
fn each_write_reaches_the_client_before_the_next() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = serve(move |_, response| {
        response.header("Content-Type", "text/event-stream")?.write("data: 1\n\n")?;
        assert!(response.header("Late", "1").is_err());
        held.pass()?;
        response.write("")?;
        Ok(response.end("data: 2\n\n")?)
    });
    let mut client = Client::to(&server);
    assert_eq!(client.ask("/").head().header("content-type"), Some("text/event-stream"));
    assert_eq!(client.chunk().unwrap(), b"data: 1\n\n");
    gate.open();
    assert_eq!(client.chunk().unwrap(), b"data: 2\n\n");
    assert_eq!(client.chunk(), None);
}

#[test]
fn a_gibibyte_to_a_slow_reader_is_never_far_ahead_of_it() {
    const CHUNK: usize = 256 << 10;
    const TOTAL: usize = 1 << 30;
    // Mostly the kernel's buffers at both ends.
    const AHEAD: usize = 64 << 20;
    let written = Arc::new(AtomicUsize::new(0));
    let counter = written.clone();
    let server = serve(move |_, response| {
        for n in 0..TOTAL / CHUNK {
            response.write(vec![n as u8; CHUNK])?;
            counter.fetch_add(CHUNK, SeqCst);
        }
        Ok(())
    });
    let mut client = Client::to(&server);
    client.ask("/").head();
    let mut read = 0;
    while let Some(chunk) = client.chunk() {
        assert_eq!((chunk.len(), chunk[CHUNK - 1]), (CHUNK, (read / CHUNK) as u8));
        if read % (TOTAL / 4) == 0 {
            settled(|| written.load(SeqCst));
        }
        read += CHUNK;
        assert!(written.load(SeqCst) < read + AHEAD);
    }
    assert_eq!(read, TOTAL);
}

fn endless(events: &Events) -> may_swoole::http::Server {
    let log = events.clone();
    server().on_request(move |_, response| {
        let error = std::iter::repeat_with(|| response.write(vec![0; 1 << 16])).find_map(Result::err).unwrap();
        log.add(format_args!("{:?} {}", error.kind(), response.is_writable()));
        Ok(())
    })
}

#[test]
fn write_fails_once_the_client_has_left() {
    let events = Events::default();
    let server = endless(&events).spawn().unwrap();
    Client::to(&server).ask("/").head();
    events.expect(&["Disconnected false"]);
}

#[test]
fn a_client_that_stops_reading_is_dropped() {
    let events = Events::default();
    let server = endless(&events).send_timeout(ms(200)).spawn().unwrap();
    let mut client = Client::to(&server);
    client.ask("/");
    events.expect(&["Disconnected false"]);
    eventually(|| server.stats().connection_num == 0);
}

#[cfg(feature = "http2")]
#[test]
fn an_http2_client_that_grants_no_window_is_dropped() {
    let events = Events::default();
    let server = endless(&events).send_timeout(ms(200)).spawn().unwrap();
    let mut client = Client::to(&server);
    let (settings, get) = ([0, 0, 0, 4, 0, 0, 0, 0, 0], [0, 0, 3, 1, 5, 0, 0, 0, 1, 0x82, 0x86, 0x84]);
    client.send([&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &settings, &get].concat());
    events.expect(&["Disconnected false"]);
    eventually(|| server.stats().connection_num == 0);
}
