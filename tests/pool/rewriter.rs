//! A relay that changes one of the pool's own statements, so that a real server rejects it or answers as another would.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use crate::support::Db;

#[derive(PartialEq)]
enum Times {
    Once,
    Always,
}

type Replacement = Arc<Mutex<Option<(&'static str, &'static str, Times)>>>;

pub struct Rewriter {
    pub url: String,
    replacement: Replacement,
}

impl Rewriter {
    pub fn to(db: &Db) -> Self {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), db.server.port());
        let url = db.url.replace(&format!(":{port}/"), &format!(":{}/", listener.local_addr().unwrap().port()));
        let replacement = Replacement::default();
        let pending = replacement.clone();
        thread::spawn(move || {
            for client in listener.incoming() {
                let (client, server) = (client.unwrap(), TcpStream::connect(("127.0.0.1", port)).unwrap());
                let (mut replies, mut to_client) = (server.try_clone().unwrap(), client.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut replies, &mut to_client));
                let pending = pending.clone();
                thread::spawn(move || forward(client, server, &pending));
            }
        });
        Self { url, replacement }
    }

    pub fn replace_once(&self, text: &'static str, with_as_long: &'static str) {
        *self.replacement.lock().unwrap() = Some((text, with_as_long, Times::Once));
    }

    pub fn replace_always(&self, text: &'static str, with_as_long: &'static str) {
        *self.replacement.lock().unwrap() = Some((text, with_as_long, Times::Always));
    }
}

fn forward(mut client: TcpStream, mut server: TcpStream, pending: &Replacement) -> io::Result<()> {
    let mut buffer = [0; 65536];
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        pending.lock().unwrap().take_if(|(text, replacement, times)| {
            let place = buffer[..length].windows(text.len()).position(|window| window == text.as_bytes());
            place.inspect(|place| buffer[*place..][..text.len()].copy_from_slice(replacement.as_bytes())).is_some()
                && *times == Times::Once
        });
        server.write_all(&buffer[..length])?;
    }
    server.shutdown(Shutdown::Both)
}
