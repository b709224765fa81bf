//! The request handler that turns a request into a WebSocket session.

use std::sync::Arc;

use http::header::{AUTHORIZATION, COOKIE, ORIGIN, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::uri::Authority;
use http::{HeaderMap, StatusCode};
use hyper::upgrade::OnUpgrade;
use may_swoole_runtime::host::Throttle;
use tungstenite::handshake::server::create_response;

use super::{Connection, Session, WebSocket};
use crate::{Error, HandlerResult, Request, Response, Result};

/// What all WebSocket routes of a port offer and allow.
#[derive(Default)]
pub(crate) struct Policy {
    pub protocols: Vec<String>,
    pub origins: Vec<String>,
}

/// A WebSocket route, whatever the type of its connections' values.
pub(crate) trait Accept: Send + Sync {
    /// Ends `response` with a 101 that carries a [`Session`], or refuses.
    fn accept(self: Arc<Self>, request: Request, response: &Response, policy: &Policy) -> HandlerResult;
}

pub(crate) fn is_handshake(headers: &HeaderMap) -> bool {
    headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

impl<T: Send + Sync + 'static> Accept for WebSocket<T> {
    fn accept(self: Arc<Self>, request: Request, response: &Response, policy: &Policy) -> HandlerResult {
        let (upgrade, headers) = check_request(&request, response)?;
        if !self.checks_origin {
            check_origin(&request, &policy.origins)?;
        }
        if let Some(protocol) = choose_protocol(&request, &policy.protocols) {
            response.header(SEC_WEBSOCKET_PROTOCOL.as_str(), protocol)?;
        }
        let value = Arc::new((self.handshake)(&request, response)?);
        // The callback has answered by itself.
        if !response.is_writable() {
            return Ok(());
        }
        let (server, shared) = (request.server().clone(), value.clone());
        let session = Session {
            upgrade,
            request,
            value: shared,
            bind: Arc::new(move |id| {
                Arc::new((self.clone(), Connection { server: server.clone(), id, value: value.clone() }))
            }),
        };
        let mut exchange = response.exchange();
        exchange.ensure_open()?.status = Some(StatusCode::SWITCHING_PROTOCOLS);
        exchange.headers.extend(headers);
        exchange.extensions.insert(session);
        drop(exchange);
        Ok(response.end("")?)
    }
}

/// The connection that is to be taken over, and the headers that accept it.
fn check_request(request: &Request, response: &Response) -> Result<(OnUpgrade, HeaderMap)> {
    let refuse = |status, cause: &dyn std::fmt::Display| {
        response.header("Sec-WebSocket-Version", "13")?;
        Err(Error::with_status(status, cause))
    };
    if !is_handshake(request.headers()) {
        response.header("Upgrade", "websocket")?;
        return refuse(426, &"this path takes only WebSocket connections");
    }
    let mut head = http::Request::new(());
    (*head.method_mut(), *head.version_mut()) = (request.method().clone(), request.version());
    *head.headers_mut() = request.headers().clone();
    match (create_response(&head), request.value::<OnUpgrade>()) {
        (Err(error), _) => refuse(400, &error),
        _ if !request.body().is_empty() => refuse(400, &"a WebSocket handshake has no body"),
        (Ok(_), Err(_)) => refuse(400, &"this connection cannot be upgraded"),
        (Ok(reply), Ok(upgrade)) => Ok((upgrade.clone(), reply.into_parts().0.headers)),
    }
}

/// A browser lets any site's page connect, and adds the user's credentials for this one.
fn check_origin(request: &Request, allowed: &[String]) -> Result<()> {
    let headers = request.headers();
    let has_credentials = headers.contains_key(COOKIE)
        || headers.get(AUTHORIZATION).is_some_and(|credentials| credentials.as_bytes().starts_with(b"Basic "));
    let Some(origin) = headers.get(ORIGIN).filter(|_| has_credentials) else { return Ok(()) };
    let origin = origin.to_str().unwrap_or_default();
    // Cookies do not tell ports apart, so neither does this. A page cannot forge the header that a proxy adds.
    let name = |authority: &str| Some(authority.trim().parse::<Authority>().ok()?.host().to_ascii_lowercase());
    let ours = ["host", "x-forwarded-host"].map(|header| name(request.header(header)?.split(',').next()?));
    let theirs = origin.split_once("://").and_then(|(_, rest)| name(rest.split('/').next()?));
    let is_allowed = |allowed: &String| allowed == "*" || allowed.trim_end_matches('/').eq_ignore_ascii_case(origin);
    if theirs.is_some() && ours.contains(&theirs) || allowed.iter().any(is_allowed) {
        return Ok(());
    }
    static WARNINGS: Throttle = Throttle::new();
    WARNINGS.warn(format_args!(
        "refused a WebSocket with cookies from {origin:?}: if that site is yours, add it to `websocket_origins`"
    ));
    Err(Error::with_status(403, "this origin may not connect with cookies"))
}

fn choose_protocol<'a>(request: &'a Request, spoken: &[String]) -> Option<&'a str> {
    let lines = request.headers().get_all(SEC_WEBSOCKET_PROTOCOL).into_iter().filter_map(|line| line.to_str().ok());
    let mut offered = lines.flat_map(|line| line.split(',')).map(str::trim);
    offered.find(|name| spoken.iter().any(|spoken| spoken == name))
}
