//! A client that reduces a response to what must be the same on both servers.

use std::{
    io::{self, Write},
    net::{SocketAddr, TcpStream},
    thread,
    time::{Duration, Instant},
};

const PATIENCE: Duration = Duration::from_secs(60);
const COMPARED_HEADERS: [&str; 4] = ["content-type", "content-length", "location", "set-cookie"];

/// The status, the compared headers and the body, one to a line.
pub fn send(server: SocketAddr, target: &str, headers: &[&str], body: &str) -> String {
    let headers = String::from_iter(headers.iter().map(|header| format!("{header}\r\n")));
    let framing = format!("Host: shop\r\nConnection: close\r\nContent-Length: {}\r\n", body.len());
    let mut stream = TcpStream::connect(server).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(format!("{target} HTTP/1.1\r\n{framing}{headers}\r\n{body}").as_bytes()).unwrap();

    let response = io::read_to_string(stream).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").expect("a whole response");
    let mut lines = Vec::from_iter(head.lines().filter_map(compared_header));
    lines.sort();
    format!("{}\n{}\n{body}", head.split(' ').nth(1).unwrap(), lines.join("\n"))
}

/// Browsers ignore the case of a header's name, and the case and order of a cookie's attributes.
fn compared_header(line: &str) -> Option<String> {
    let (name, value) = line.split_once(": ")?;
    let name = COMPARED_HEADERS.into_iter().find(|compared| compared.eq_ignore_ascii_case(name))?;
    let mut parts = Vec::from_iter(value.split("; ").map(String::from));
    parts[1..].iter_mut().for_each(|attribute| attribute.make_ascii_lowercase());
    parts[1..].sort();
    Some(format!("{name}: {}", parts.join("; ")))
}

pub fn until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < PATIENCE, "waited in vain");
        thread::sleep(Duration::from_millis(50));
    }
}
