//! A plain reply from behind 100 routes and three middlewares. Each server has one worker.

use std::hint::black_box;
use std::io::{BufReader, Write};
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use axum::http::{HeaderValue, StatusCode};
use axum::response::IntoResponse;
use axum::serve::ListenerExt;
use axum::{extract, middleware, routing};
use may_swoole::http::{Error, HandlerResult, Request, Response, Router, Server};

use super::http::{connect, read_reply};
use crate::callers::{Timed, connected_threads, tokio_runtime};
use crate::workload::{Contender, OURS, Program, Workload};

const ROUTED: Contender = Contender { name: OURS, program: Program::RustServer(routed, ask) };
const REQUESTS: Workload = Workload { unit: "request", calls: 200_000, callers: 8, ..Workload::BASE };

pub const ALL: &[Workload] = &[
    Workload {
        name: "routes",
        about: "8 clients get `Hello` through 100 routes and three middlewares",
        contenders: &[ROUTED, Contender { name: "axum", program: Program::RustServer(axum, ask) }],
        ..REQUESTS
    },
    Workload {
        name: "routes-cost",
        about: "As routes, beside our own server with only `on_request`",
        contenders: &[ROUTED, Contender { name: "on_request", program: Program::RustServer(plain, ask) }],
        ..REQUESTS
    },
];

/// What the first middleware hands on. The second adds a header, and the third looks at the reply's status.
#[derive(Clone)]
struct User(usize);

fn paths() -> impl Iterator<Item = String> {
    let shapes = |n| [format!("/pages{n}"), format!("/pages{n}/{{id}}"), format!("/pages{n}/{{id}}/parts/{{part}}")];
    (0..33).flat_map(shapes).chain(["/plain".into()])
}

fn hello(_: Request, response: Response) -> HandlerResult {
    Ok(response.end("Hello")?)
}

fn plain(job: Workload, address: SocketAddr) -> Result<()> {
    Ok(Server::new(address).workers(job.workers as usize).on_request(hello).start()?)
}

fn routed(job: Workload, address: SocketAddr) -> Result<()> {
    let server = Server::new(address)
        .workers(job.workers as usize)
        .router(paths().fold(Router::new(), |router, path| router.get(&path, hello)))
        .middleware(|request, _, next| {
            let token = request.header("authorization").ok_or_else(|| Error::with_status(401, "log in first"))?;
            request.set_value(User(token.len()));
            next.run()
        })
        .middleware(|_, response, next| {
            response.header("x-frame-options", "DENY")?;
            next.run()
        })
        .middleware(|request, response, next| {
            let user = request.value::<User>()?.0;
            next.run()?;
            black_box((user, response.status_code()));
            Ok(())
        });
    Ok(server.start()?)
}

fn axum(job: Workload, address: SocketAddr) -> Result<()> {
    async fn authenticate(mut request: extract::Request, next: middleware::Next) -> axum::response::Response {
        let Some(user) = request.headers().get("authorization").map(|token| User(token.len())) else {
            return StatusCode::UNAUTHORIZED.into_response();
        };
        request.extensions_mut().insert(user);
        next.run(request).await
    }
    async fn add_header(request: extract::Request, next: middleware::Next) -> axum::response::Response {
        let mut response = next.run(request).await;
        response.headers_mut().insert("x-frame-options", HeaderValue::from_static("DENY"));
        response
    }
    async fn watch(request: extract::Request, next: middleware::Next) -> axum::response::Response {
        let user = request.extensions().get::<User>().map(|user| user.0);
        let response = next.run(request).await;
        black_box((user, response.status()));
        response
    }
    let routes = paths()
        .fold(axum::Router::new(), |router, path| router.route(&path, routing::get(async || "Hello")))
        .layer(middleware::from_fn(watch))
        .layer(middleware::from_fn(add_header))
        .layer(middleware::from_fn(authenticate));
    tokio_runtime(job)?.block_on(async {
        let listener = tokio::net::TcpListener::bind(address).await?.tap_io(|stream| _ = stream.set_nodelay(true));
        // Unlike a bare router, this prepares the routes once and not for each connection.
        Ok(axum::serve(listener, routes.into_make_service()).await?)
    })
}

fn ask(job: Workload, address: SocketAddr) -> Result<Timed> {
    let request = format!("GET /plain HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer token\r\n\r\n");
    let open = || Ok(BufReader::new(connect(address)?));
    connected_threads(job, open, |stream| {
        stream.get_mut().write_all(request.as_bytes())?;
        ensure!(read_reply(stream)? == "Hello", "the reply differs");
        Ok(1)
    })
}
