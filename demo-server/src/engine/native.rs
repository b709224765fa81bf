//! The handlers on may_swoole's own server.

use std::net::SocketAddr;

use anyhow::Result;
use may_swoole::co::Hooks;
use may_swoole::http::{Router, Server};

use super::MAX_BODY_BYTES;
use crate::failures;
use crate::routes::{Handler, ROUTES, Request};

pub fn serve(address: SocketAddr, workers: usize, hooks: Hooks, ready: impl FnOnce() + Send + 'static) -> Result<()> {
    let server = Server::new(address).workers(workers).hook_flags(hooks).max_body_size(MAX_BODY_BYTES);
    let server = server.on_start(move |_| {
        ready();
        Ok(())
    });
    let server = server.router(ROUTES.iter().fold(Router::new(), add_route)).on_error(|request, _, failure| {
        failures::record(request.method().as_str(), request.path(), failure);
        Ok(())
    });
    Ok(server.start()?)
}

fn add_route(router: Router, &(method, path, handler): &(&str, &'static str, Handler)) -> Router {
    router.route([method], path, move |request, response| {
        let id = path.ends_with("{id}").then(|| request.param::<String>("id")).transpose()?;
        let (query, server) = (request.uri().query().unwrap_or_default(), Some(request.server()));
        let reply = handler(&Request { id: id.as_deref(), query, body: request.body(), server })?;
        Ok(response.header("Content-Type", &reply.type_line["Content-Type: ".len()..])?.end(reply.body)?)
    })
}
