//! The handlers on may_swoole's own server.

use std::net::SocketAddr;

use anyhow::Result;
use may_swoole::http::Server;

use super::MAX_BODY_BYTES;
use crate::routes::{self, Request};

pub fn serve(address: SocketAddr, workers: usize, ready: impl FnOnce() + Send + 'static) -> Result<()> {
    let server = Server::new(address).workers(workers).max_body_size(MAX_BODY_BYTES);
    let server = server.on_start(move |_| {
        ready();
        Ok(())
    });
    let server = server.on_request(|request, response| {
        let reply = routes::answer(&Request {
            method: request.method().as_str(),
            path: request.path(),
            query: request.uri().query().unwrap_or_default(),
            body: request.body(),
        });
        response.status(reply.status.as_u16())?;
        for (name, value) in reply.headers.iter().filter_map(|line| line.split_once(": ")) {
            response.header(name, value)?;
        }
        Ok(response.end(reply.body)?)
    });
    Ok(server.start()?)
}
