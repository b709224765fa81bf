//! The handlers on `may_minihttp`, with guards against what it leaves to its users.

use std::io::{self, Read};
use std::net::SocketAddr;
use std::panic;

use anyhow::Result;
use http::StatusCode;
use may_minihttp::{HttpServer, HttpService};
use may_swoole::co;
use may_swoole::http::Error;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use super::MAX_BODY_BYTES;
use super::minihttp_router::{Answer, answer};

const STACK_BYTES: usize = 1024 * 1024;

pub fn configure_may(workers: usize) {
    // By default stacks are too small for TLS, and each worker is tied to one core, along with all that it starts.
    may::config().set_workers(workers).set_stack_size(STACK_BYTES / size_of::<usize>()).set_worker_pin(false);
    // Once it runs out of sockets, may_minihttp retries `accept` without pause.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    // Taking a backtrace on a stack that `may` has reused can crash the process.
    panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
}

pub fn serve(address: SocketAddr, ready: impl FnOnce()) -> Result<()> {
    co::wait(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        HttpServer(Connection::default()).start(address)?;
        ready();
        tokio::select! {
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    })?
}

#[derive(Clone, Default)]
struct Connection {
    /// A body of unknown length was left unread, so what looks like a request may be part of it. A service cannot
    /// close its connection.
    is_out_of_step: bool,
}

impl HttpService for Connection {
    // An `Err` would be shown to the client, so there is none.
    fn call(&mut self, request: may_minihttp::Request, response: &mut may_minihttp::Response) -> io::Result<()> {
        let is_head = request.method() == "HEAD";
        let Answer { status, allow_line, reply } = self.answer(request).unwrap_or_else(Answer::refusal);
        let reason = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
        response.status_code(status.into(), reason.unwrap_or_default()).header(reply.type_line);
        if let Some(line) = allow_line {
            response.header(line);
        }
        if self.is_out_of_step {
            response.header("Connection: close");
        }
        if !is_head {
            response.body_mut().extend_from_slice(&reply.body);
        }
        Ok(())
    }
}

impl Connection {
    fn answer(&mut self, request: may_minihttp::Request) -> Result<Answer, Error> {
        if self.is_out_of_step {
            return Err(Error::bad_request("an earlier request on this connection was malformed"));
        }
        let length = body_length(&request).inspect_err(|_| self.is_out_of_step = true)?;
        if length == 0 {
            return Ok(answer(request.method(), request.path(), Vec::new()));
        }

        let (method, target) = (request.method().to_owned(), request.path().to_owned());
        // When dropped, the reader skips what is left of the body.
        let mut reader = request.body();
        if length > MAX_BODY_BYTES {
            let cause = format!("the body is larger than {MAX_BODY_BYTES} bytes");
            return Err(Error::with_status(413, cause));
        }
        let mut body = Vec::new();
        if !reader.read_to_end(&mut body).is_ok_and(|read| read == length) {
            return Err(Error::bad_request("the body ended early"));
        }
        Ok(answer(&method, &target, body))
    }
}

fn body_length(request: &may_minihttp::Request) -> Result<usize, Error> {
    let values = |name| request.headers().iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
    if values("transfer-encoding").next().is_some() {
        return Err(Error::with_status(411, "this engine takes no chunked bodies"));
    }
    let mut lengths = values("content-length").map(|header| str::from_utf8(header.value).ok()?.parse().ok());
    match (lengths.next(), lengths.next()) {
        (None, _) => Ok(0),
        (Some(Some(length)), None) => Ok(length),
        _ => Err(Error::bad_request("Content-Length must be one number")),
    }
}
