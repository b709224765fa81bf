use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use may_swoole::co;
use may_swoole::server::{Framing, HandlerResult, LengthType, Server, TcpClient, TcpPort};

/// Long enough for anything that is meant to succeed, however busy the machine.
pub const AGES: Duration = Duration::from_secs(60);
pub const ANY: &str = "127.0.0.1:0";

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn by_length() -> Framing {
    Framing::length(LengthType::U32Be)
}

pub fn by_line() -> Framing {
    Framing::end_mark("\r\n")
}

pub fn echo(framing: Framing) -> TcpPort {
    TcpPort::new(ANY).framing(framing).on_receive(|server, id, packet| Ok(server.send(id, packet)?))
}

pub fn server_on(port: TcpPort) -> Server {
    Server::new(port).workers(1).max_wait_time(AGES)
}

pub fn server() -> Server {
    server_on(TcpPort::new(ANY))
}

/// The next packet as trimmed text, or `None` at the end.
pub fn line(client: &TcpClient) -> Option<String> {
    let packet = co::timeout(AGES, || client.recv()).unwrap().unwrap()?;
    Some(String::from_utf8_lossy(&packet).trim().to_owned())
}

pub fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(AGES)).unwrap();
    stream
}

/// The body of the reply to one request on a connection of its own.
pub fn get_on(mut stream: impl Read + Write, path: &str) -> std::io::Result<String> {
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let reply = std::io::read_to_string(stream)?;
    Ok(reply.split_once("\r\n\r\n").ok_or(std::io::ErrorKind::UnexpectedEof)?.1.to_owned())
}

pub fn get(address: SocketAddr, path: &str) -> String {
    get_on(connect(address), path).unwrap()
}

/// Suspends in a coroutine, and blocks elsewhere.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < AGES, "the condition never came true");
        co::sleep(ms(2)).unwrap();
    }
}

/// Holds callers until the test opens it, and then lets them go oldest first.
#[derive(Clone)]
pub struct Gate(co::Channel<()>);

impl Gate {
    pub fn new() -> Self {
        Self(co::Channel::new(1))
    }

    pub fn pass(&self) {
        _ = self.0.pop();
    }

    pub fn open(&self) {
        self.0.close();
    }
}

/// What happened, in order.
#[derive(Clone, Default)]
pub struct Events(Arc<Mutex<Vec<String>>>);

impl Events {
    pub fn add(&self, event: impl ToString) {
        self.0.lock().unwrap().push(event.to_string());
    }

    /// `add`, as the last line of a callback.
    pub fn done(&self, event: impl ToString) -> HandlerResult {
        self.add(event);
        Ok(())
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// The events that hold `text`.
    pub fn with(&self, text: &str) -> Vec<String> {
        self.all().into_iter().filter(|event| event.contains(text)).collect()
    }

    /// Waits for an event that holds `text`, and returns it.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        let started = Instant::now();
        eventually(|| !self.with(text).is_empty() || started.elapsed() > AGES / 2);
        self.with(text).into_iter().next().unwrap_or_else(|| panic!("no {text:?} in {:#?}", self.all()))
    }
}

/// `with!(a, b => closure)` gives the closure its own clones of `a` and `b`.
macro_rules! with {
    ($($name:ident),+ => $closure:expr) => {{
        $(let $name = $name.clone();)+
        $closure
    }};
}

pub(crate) use with;
