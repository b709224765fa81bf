//! The handlers, written once for both engines.

use std::num::IntErrorKind::{NegOverflow, PosOverflow};
use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use may_swoole::http::{self, Error, ServerHandle};
use may_swoole::pool::{self, Pool, generic::Metrics};
use may_swoole::redis;
use serde::Serialize;

use crate::cache;
use crate::failures::{self, Failed};
use crate::reply::{JSON, Outcome, Reply};
use crate::users::{self, Fail, LAST_ID, Mishap, no_such_user};

pub struct Request<'a> {
    /// The `{id}` of the route's path.
    pub id: Option<&'a str>,
    pub query: &'a str,
    pub body: &'a Bytes,
    /// `None` under may_minihttp.
    pub server: Option<&'a ServerHandle>,
}

pub type Handler = fn(&Request) -> Outcome;

pub const ROUTES: &[(&str, &str, Handler)] = &[
    ("GET", "/", |_| Reply::json(&users::first()?)),
    ("GET", "/users/{id}", user_by_id),
    ("GET", "/users/random", |_| user(fastrand::i64(1..=LAST_ID))),
    ("GET", "/join/random", |_| Reply::json(&users::after(fastrand::i64(1..LAST_ID))?.ok_or_else(no_such_user)?)),
    ("GET", "/cached/random", |_| Ok(Reply::new(JSON, cache::user(fastrand::i64(1..=LAST_ID))?))),
    ("POST", "/transfer", transfer),
    ("POST", "/transfer/random", random_transfer),
    ("GET", "/slow", slow),
    ("POST", "/echo", |request| Ok(Reply::new("Content-Type: application/octet-stream", request.body.clone()))),
    ("GET", "/plain", |_| Ok(Reply::text("Hello"))),
    ("GET", "/stats", stats),
    // Apart from the rest, because it needs a connection and so waits when the pool is full.
    ("GET", "/stats/database", |_| Reply::json(&Pool::default_pool()?.server_stats()?)),
    ("GET", "/metrics", metrics),
    ("GET", "/dashboard", dashboard),
];

fn user_by_id(request: &Request) -> Outcome {
    match request.id.unwrap_or_default().parse() {
        Ok(id) => user(id),
        Err(error) if matches!(error.kind(), PosOverflow | NegOverflow) => Err(no_such_user().into()),
        Err(_) => Err(Error::bad_request("the id must be a whole number").into()),
    }
}

fn user(id: i64) -> Outcome {
    Reply::json(&users::find(id)?.ok_or_else(no_such_user)?)
}

fn transfer(request: &Request) -> Outcome {
    let fail = match request.optional::<String>("fail")?.as_deref() {
        None => None,
        Some("error") => Some(Fail::Error),
        Some("panic") => Some(Fail::Panic),
        Some(_) => return Err(Error::bad_request("`fail` must be `error` or `panic`").into()),
    };
    let mishap = Mishap { hold: request.optional("hold_ms")?.map(Duration::from_millis), fail };
    users::transfer(request.required("from")?, request.required("to")?, request.required("amount")?, mishap)?;
    Ok(Reply::text("ok"))
}

fn random_transfer(_: &Request) -> Outcome {
    // Rows are locked in order of id, so these never deadlock.
    let from = fastrand::i64(1..LAST_ID);
    users::transfer(from, fastrand::i64(from + 1..=LAST_ID), 1, Mishap::default())?;
    Ok(Reply::text("ok"))
}

fn slow(request: &Request) -> Outcome {
    users::slow_query(Duration::from_millis(request.required("ms")?))?;
    Ok(Reply::text("ok"))
}

fn stats(request: &Request) -> Outcome {
    #[derive(Serialize)]
    struct Stats {
        pid: u32,
        pool: pool::Stats,
        redis: Option<redis::Stats>,
        server: Option<http::Stats>,
        failures: Vec<Failed>,
    }
    let (pool, server) = (Pool::default_pool()?.stats(), request.server.map(|server| server.stats()));
    Reply::json(&Stats { pid: std::process::id(), pool, redis: cache::stats(), server, failures: failures::latest() })
}

fn metrics(request: &Request) -> Outcome {
    let mut pools = Metrics::default();
    Pool::default_pool()?.stats().add_to(&mut pools);
    if let Some(stats) = cache::stats() {
        stats.add_to(&mut pools);
    }
    let mut text = pools.to_string();
    text.extend(request.server.map(|server| server.stats().prometheus()));
    Ok(Reply::new("Content-Type: text/plain; version=0.0.4; charset=utf-8", text))
}

fn dashboard(_: &Request) -> Outcome {
    const PAGE: &str = concat!(
        include_str!("dashboard/page.html"),
        "<style>",
        include_str!("dashboard/style.css"),
        "</style><script>",
        include_str!("dashboard/chart.js"),
        include_str!("dashboard/main.js"),
        "</script>"
    );
    Ok(Reply::new("Content-Type: text/html; charset=utf-8", PAGE))
}

impl Request<'_> {
    fn optional<T: FromStr>(&self, name: &str) -> http::Result<Option<T>> {
        let value = form_urlencoded::parse(self.query.as_bytes()).find(|(key, _)| key == name);
        let parsed = value.map(|(_, text)| text.parse()).transpose();
        parsed.map_err(|_| Error::bad_request(format_args!("`{name}` is not a whole number within its range")))
    }

    fn required<T: FromStr>(&self, name: &str) -> http::Result<T> {
        self.optional(name)?.ok_or_else(|| Error::bad_request(format_args!("`{name}` is missing")))
    }
}
