//! Puts each request into its route's counts and into the access log.

use std::net::IpAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use http::header::USER_AGENT;
use http::request::Parts;
use http::{HeaderValue, Method, Uri};

use super::state::State;
use crate::request::NO_ROUTE;

/// nginx's status for a request whose client left before the reply.
const CLIENT_LEFT: u16 = 499;

/// Records when it is dropped, so that a request which is given up counts too.
pub(super) struct Tally<'a> {
    state: &'a State,
    started: Instant,
    /// Known only inside the tower layers, which may rewrite the path.
    pub route: AtomicUsize,
    status: u16,
    length: Option<u64>,
    visit: Option<Box<Visit>>,
}

/// What the access log keeps of a request.
struct Visit {
    client: IpAddr,
    method: Method,
    uri: Uri,
    user_agent: Option<HeaderValue>,
}

impl<'a> Tally<'a> {
    pub fn begin(state: &'a State, head: &Parts) -> Self {
        let visit = state.settings().access_log.then(|| {
            Box::new(Visit {
                client: state.source.client_ip(&head.headers),
                method: head.method.clone(),
                uri: head.uri.clone(),
                user_agent: head.headers.get(USER_AGENT).cloned(),
            })
        });
        Self { state, started: Instant::now(), route: NO_ROUTE.into(), status: CLIENT_LEFT, length: None, visit }
    }

    /// `length` is that of the reply's body, if it is known.
    pub fn end(mut self, status: http::StatusCode, length: Option<u64>) {
        (self.status, self.length) = (status.as_u16(), length);
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        let (route, took) = (self.route.load(Relaxed), self.started.elapsed());
        self.state.worker.route_counters.record(route, self.status, took);
        let Some(visit) = &self.visit else { return };
        tracing::info!(
            target: "may_swoole::access",
            client = %visit.client,
            method = %visit.method,
            path = visit.uri.path(),
            route = self.state.source.routes.routes()[route].path,
            status = self.status,
            bytes = self.length,
            duration_ms = took.as_micros() as f64 / 1000.0,
            user_agent = visit.user_agent.as_ref().map(|agent| String::from_utf8_lossy(agent.as_bytes())).as_deref(),
        );
    }
}
