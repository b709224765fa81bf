//! An HTTP client that can send anything, and wait for many replies without threads.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use crate::demo::PATIENCE;

pub struct Client(pub BufReader<TcpStream>);

impl Client {
    pub fn connect(address: &str) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    /// `request` is a method and a target, such as `GET /`.
    pub fn send(&mut self, request: &str, body: &str) -> &mut Self {
        self.send_raw(&format!("{request} HTTP/1.1\r\nHost: demo\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
    }

    pub fn send_raw(&mut self, text: &str) -> &mut Self {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
        self
    }

    /// The status and the length of the body.
    pub fn receive_head(&mut self) -> (u16, usize) {
        let head: Vec<_> = (&mut self.0).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let status = head.first().and_then(|line| line.strip_prefix("HTTP/1.1 ")).expect("no reply")[..3].parse();
        let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        (status.unwrap(), length.unwrap())
    }

    /// The status and the body.
    pub fn receive(&mut self) -> (u16, String) {
        let (status, length) = self.receive_head();
        let mut body = vec![0; length];
        self.0.read_exact(&mut body).unwrap();
        (status, String::from_utf8(body).unwrap())
    }
}
