//! The example programs, against servers that the tests start.

use may_swoole::co::{self, net::TcpListener};
use std::{
    io::{BufRead, BufReader, Write},
    thread,
    time::Duration,
};

#[allow(dead_code)]
#[path = "../examples/http_client.rs"]
mod http_client;

const LONG: Duration = Duration::from_secs(30);

#[test]
fn reqwest_has_a_hundred_requests_in_flight_on_one_worker() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    // It answers nobody until it has heard from all.
    let server = thread::spawn(move || {
        let requests = Vec::from_iter((0..100).map(|_| {
            let (stream, _) = listener.accept_timeout(LONG).unwrap();
            let head =
                Vec::from_iter(BufReader::new(&stream).lines().map(Result::unwrap).take_while(|l| !l.is_empty()));
            (stream, head[0].split(' ').nth(1).unwrap().to_owned())
        }));
        for (mut stream, path) in requests {
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{path}", path.len()).unwrap();
        }
    });
    let bodies = co::run(|| http_client::fetch_pages(&url)).unwrap().unwrap();
    assert_eq!(bodies, Vec::from_iter((1..=100).map(|page| format!("/?page={page}"))));
    server.join().unwrap();
}
