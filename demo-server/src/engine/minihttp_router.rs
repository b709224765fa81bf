//! The routing and the error replies that the native server has built in, and `may_minihttp` lacks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use may_swoole::http::{BoxError, Error, Failure};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

use crate::failures;
use crate::reply::Reply;
use crate::routes::{Handler, ROUTES, Request};

const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// Each path has one method.
static ROUTER: LazyLock<matchit::Router<(&str, Handler)>> = LazyLock::new(|| {
    let mut router = matchit::Router::new();
    for &(method, path, handler) in ROUTES {
        router.insert(path, (method, handler)).expect("the routes do not conflict");
    }
    router
});

pub struct Answer {
    pub status: u16,
    pub allow_line: Option<&'static str>,
    pub reply: Reply,
}

impl Answer {
    pub fn refusal(error: Error) -> Self {
        Self::failure(&BoxError::from(error).into())
    }

    fn failure(failure: &Failure) -> Self {
        Self { status: failure.status(), allow_line: None, reply: Reply::text(format!("{}\n", failure.message())) }
    }
}

/// Never panics, and shows the client no internals.
pub fn answer(method: &str, target: &str, body: Vec<u8>) -> Answer {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut allow_line = None;
    let outcome = match ROUTER.at(path).map(|found| (*found.value, found.params.get("id"))) {
        Ok(((allowed, handler), id)) if allowed == method || (allowed, method) == ("GET", "HEAD") => {
            let id = id.map(|id| percent_decode_str(id).decode_utf8_lossy());
            let request = Request { id: id.as_deref(), query, body: &body.into(), server: None };
            catch_unwind(AssertUnwindSafe(|| handler(&request))).unwrap_or_else(|_| Err("a panic".into()))
        }
        Ok(((allowed, _), _)) => {
            allow_line = Some(if allowed == "GET" { "Allow: GET, HEAD" } else { "Allow: POST" });
            Err(Error::with_status(405, "Method Not Allowed").into())
        }
        Err(_) => Err(Error::with_status(404, "Not Found").into()),
    };
    match outcome.map_err(Failure::from) {
        Ok(reply) => Answer { status: 200, allow_line, reply },
        Err(failure) => {
            failures::record(method, path, &failure);
            if failure.status() >= 500 && may_log() {
                eprintln!("{method} {} failed: {}", path.escape_debug(), failure.error());
            }
            Answer { allow_line, ..Answer::failure(&failure) }
        }
    }
}

/// An outage fails thousands of requests a second, all for one cause.
fn may_log() -> bool {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = LAST.lock();
    let is_due = last.is_none_or(|last| last.elapsed() >= LOG_INTERVAL);
    if is_due {
        *last = Some(Instant::now());
    }
    is_due
}
