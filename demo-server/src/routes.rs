//! The handlers, written once for both engines.

use std::num::IntErrorKind::{NegOverflow, PosOverflow};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use may_swoole::pool::{self, Pool};
use serde::Serialize;

use crate::failures::{self, Failed};
use crate::reply::{Failure, Reply};
use crate::users::{self, Fail, LAST_ID, Mishap};

pub struct Request<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub body: &'a Bytes,
}

type Outcome = Result<Reply, Failure>;
type Handler = fn(&Request) -> Outcome;

#[derive(Clone, Copy)]
enum Method {
    Get,
    Post,
}

fn route(path: &str) -> Option<(Method, Handler)> {
    use Method::{Get, Post};
    Some(match path {
        "/" => (Get, |_| Reply::json(&users::first()?)),
        "/users/random" => (Get, |_| user(fastrand::i64(1..=LAST_ID))),
        "/transfer" => (Post, transfer),
        "/transfer/random" => (Post, random_transfer),
        "/slow" => (Get, slow),
        "/echo" => (Post, |request| Ok(Reply::new(&["Content-Type: application/octet-stream"], request.body.clone()))),
        "/plain" => (Get, |_| Ok(Reply::text("Hello"))),
        "/stats" => (Get, stats),
        // Apart from the rest, because it needs a connection and so waits when the pool is full.
        "/stats/database" => (Get, |_| Reply::json(&Pool::default_pool()?.server_stats()?)),
        "/metrics" => (Get, metrics),
        "/dashboard" => (Get, dashboard),
        _ if path.starts_with("/users/") => (Get, user_by_path),
        _ => return None,
    })
}

/// Never panics, and shows the client no internals.
pub fn answer(request: &Request) -> Reply {
    let outcome = match (route(request.path), request.method) {
        (Some((Method::Get, handler)), "GET" | "HEAD") | (Some((Method::Post, handler)), "POST") => {
            catch_unwind(AssertUnwindSafe(|| handler(request))).unwrap_or_else(|_| Err(Failure::internal("a panic")))
        }
        (Some((allowed, _)), _) => Ok(wrong_method(allowed)),
        (None, _) => Err(Failure::new(StatusCode::NOT_FOUND, "there is no such route")),
    };
    outcome.inspect_err(|failure| failures::record(request.method, request.path, failure)).unwrap_or_else(Reply::from)
}

fn wrong_method(allowed: Method) -> Reply {
    let reply = match allowed {
        Method::Get => Reply::new(&["Allow: GET, HEAD"], "this route takes GET\n"),
        Method::Post => Reply::new(&["Allow: POST"], "this route takes POST\n"),
    };
    Reply { status: StatusCode::METHOD_NOT_ALLOWED, ..reply }
}

fn user_by_path(request: &Request) -> Outcome {
    match request.path["/users/".len()..].parse() {
        Ok(id) => user(id),
        Err(error) if matches!(error.kind(), PosOverflow | NegOverflow) => Err(Failure::no_such_user()),
        Err(_) => Err(Failure::bad_request("the id must be a whole number")),
    }
}

fn user(id: i64) -> Outcome {
    Reply::json(&users::find(id)?.ok_or_else(Failure::no_such_user)?)
}

fn transfer(request: &Request) -> Outcome {
    let fail = match request.optional::<String>("fail")?.as_deref() {
        None => None,
        Some("error") => Some(Fail::Error),
        Some("panic") => Some(Fail::Panic),
        Some(_) => return Err(Failure::bad_request("`fail` must be `error` or `panic`")),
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

fn stats(_: &Request) -> Outcome {
    #[derive(Serialize)]
    struct Stats {
        pool: pool::Stats,
        failures: Vec<Failed>,
    }
    Reply::json(&Stats { pool: Pool::default_pool()?.stats(), failures: failures::latest() })
}

fn metrics(_: &Request) -> Outcome {
    let text = Pool::default_pool()?.stats().prometheus();
    Ok(Reply::new(&["Content-Type: text/plain; version=0.0.4; charset=utf-8"], text))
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
    Ok(Reply::new(&["Content-Type: text/html; charset=utf-8"], PAGE))
}

impl Request<'_> {
    fn optional<T: FromStr>(&self, name: &str) -> Result<Option<T>, Failure> {
        let value = form_urlencoded::parse(self.query.as_bytes()).find(|(key, _)| key == name);
        let parsed = value.map(|(_, text)| text.parse()).transpose();
        parsed.map_err(|_| Failure::bad_request(format_args!("`{name}` is not a whole number within its range")))
    }

    fn required<T: FromStr>(&self, name: &str) -> Result<T, Failure> {
        self.optional(name)?.ok_or_else(|| Failure::bad_request(format_args!("`{name}` is missing")))
    }
}
