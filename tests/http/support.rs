use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use may_swoole::co;
use may_swoole::http::{HandlerResult, Request, Response, RunningServer, Server, ServerHandle, TestClient};

/// Long enough for anything that is meant to succeed, however busy the machine.
pub const AGES: Duration = Duration::from_secs(60);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn server() -> Server {
    application().on_request(echo)
}

/// A server with no handler yet.
pub fn application() -> Server {
    // A server derives its connection limit from this one as it is made.
    crate::process::raise_file_limit();
    Server::new("127.0.0.1:0").workers(1).max_wait_time(AGES)
}

/// The status and the text of the reply to `line`, such as `GET /`.
pub fn ask(client: &TestClient, line: &str) -> (u16, String) {
    let (method, target) = line.split_once(' ').unwrap();
    let reply = client.request(method, target).send().unwrap();
    (reply.status(), reply.text().into())
}

pub fn serve(handler: impl Fn(Request, Response) -> HandlerResult + Send + Sync + 'static) -> RunningServer {
    server().on_request(handler).spawn().unwrap()
}

/// Answers with the method, the path and the body.
pub fn echo(request: Request, response: Response) -> HandlerResult {
    let line = format!("{} {} ", request.method(), request.path());
    Ok(response.end([line.as_bytes(), request.body()].concat())?)
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < AGES, "the condition never came true");
        std::thread::sleep(ms(5));
    }
}

/// Waits until a producer's count stops rising, and returns it.
pub fn settled(count: impl Fn() -> usize) -> usize {
    let mut last = 0;
    eventually(|| {
        std::thread::sleep(ms(100));
        std::mem::replace(&mut last, count()) == last && last > 0
    });
    last
}

/// Holds handlers until the test opens it.
#[derive(Clone)]
pub struct Gate(Arc<tokio::sync::Semaphore>);

impl Gate {
    pub fn new() -> Self {
        Self(Arc::new(tokio::sync::Semaphore::new(0)))
    }

    pub fn pass(&self) -> co::Result<()> {
        co::wait(self.0.acquire()).map(drop)
    }

    pub fn open(&self) {
        self.0.close();
    }

    /// A handler that echoes, after waiting here if the path is `/held`.
    pub fn handler(&self) -> impl Fn(Request, Response) -> HandlerResult + use<> {
        let gate = self.clone();
        move |request, response| {
            if request.path() == "/held" {
                gate.pass()?;
            }
            echo(request, response)
        }
    }
}

/// What callbacks did, in order.
#[derive(Clone, Default)]
pub struct Events(Arc<Mutex<Vec<String>>>);

impl Events {
    pub fn add(&self, event: impl ToString) {
        self.0.lock().unwrap().push(event.to_string());
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn expect(&self, expected: &[&str]) {
        eventually(|| self.all().len() >= expected.len());
        assert_eq!(self.all(), expected);
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn all(&self, name: &str) -> Vec<&str> {
        self.headers.iter().filter(|(key, _)| key == name).map(|(_, value)| value.as_str()).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.all(name).pop()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn brief(&self) -> (u16, &str) {
        (self.status, self.text())
    }
}

/// A client that sends exactly the bytes that it is given.
pub struct Client(pub BufReader<TcpStream>);

impl Client {
    pub fn at(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(AGES)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::with_capacity(1024, stream))
    }

    pub fn to(server: &ServerHandle) -> Self {
        Self::at(server.local_addr())
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    pub fn ask(&mut self, target: &str) -> &mut Self {
        self.send(format!("GET {target} HTTP/1.1\r\nHost: test\r\n\r\n"))
    }

    pub fn get(&mut self, target: &str) -> Reply {
        self.ask(target).reply()
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.strip_suffix("\r\n").expect("the connection ended early").to_owned()
    }

    /// Reads a status line and headers, and nothing after them.
    pub fn head(&mut self) -> Reply {
        let line = self.line();
        assert!(line.starts_with("HTTP/1."), "not a status line: {line:?}");
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()));
        let headers = std::iter::from_fn(|| header(self.line())).collect();
        Reply { status: line[9..12].parse().unwrap(), headers, body: Vec::new() }
    }

    /// The next chunk of a chunked body, or `None` at its proper end.
    pub fn chunk(&mut self) -> Option<Vec<u8>> {
        let mut chunk = vec![0; usize::from_str_radix(&self.line(), 16).unwrap()];
        self.0.read_exact(&mut chunk).unwrap();
        assert_eq!(self.line(), "");
        (!chunk.is_empty()).then_some(chunk)
    }

    pub fn reply(&mut self) -> Reply {
        let mut reply = self.head();
        if let Some(length) = reply.header("content-length") {
            reply.body = vec![0; length.parse().unwrap()];
            self.0.read_exact(&mut reply.body).unwrap();
        } else if reply.header("transfer-encoding").is_some() {
            reply.body = std::iter::from_fn(|| self.chunk()).flatten().collect();
        }
        reply
    }

    /// Everything up to the end of the connection.
    pub fn rest(&mut self) -> String {
        let mut rest = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut rest) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
        String::from_utf8_lossy(&rest).into_owned()
    }
}

pub fn get(server: &ServerHandle, target: &str) -> Reply {
    Client::to(server).get(target)
}

/// `headers` are whole lines, each with its CR LF. A `Host` is added if they have none.
pub fn request(server: &ServerHandle, line: &str, headers: &str, body: impl AsRef<[u8]>) -> Reply {
    let host = if headers.lines().any(|line| line.starts_with("Host:")) { "" } else { "Host: test\r\n" };
    let head = format!("{line} HTTP/1.1\r\n{host}{headers}Content-Length: {}\r\n\r\n", body.as_ref().len());
    Client::to(server).send(head).send(body).reply()
}

pub const FORM: &str = "Content-Type: application/x-www-form-urlencoded\r\n";

pub fn url(server: &ServerHandle, target: &str) -> String {
    format!("http://{}{target}", server.local_addr())
}

/// What curl prints, which must succeed.
#[track_caller]
pub fn curl(arguments: &[&str]) -> String {
    let options = ["--disable", "--silent", "--show-error", "--noproxy", "*", "--max-time", "60"];
    let output = Command::new("curl").args(options).args(arguments).output().expect("these tests need curl");
    assert!(output.status.success(), "curl failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
