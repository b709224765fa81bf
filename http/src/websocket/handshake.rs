//! Turns an HTTP request into a WebSocket session.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use may_swoole_runtime::host;
use may_swoole_server::host::catch;
use tokio::sync::oneshot;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::{Config, Endpoint, Session};
use crate::request::{Request, Source};
use crate::response::body::{Body, Reply};
use crate::{BoxError, Error};

pub(crate) fn is_handshake(head: &Parts, config: &Config) -> bool {
    config.enabled
        && head.headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// The reply, and the session that takes the connection over if the reply accepts it.
pub(crate) async fn handshake(
    head: Parts,
    source: Arc<Source>,
    endpoint: Arc<Endpoint>,
) -> (Result<Reply, (Request, BoxError)>, Option<Box<Session>>) {
    let mut request = http::Request::from_parts(head, ());
    let mut reply = match create_response_with_body(&request, || Body::EMPTY) {
        Ok(reply) => reply,
        Err(error) => {
            let mut reply = Reply::new(Body::Full(format!("{error}\n").into()));
            *reply.status_mut() = StatusCode::BAD_REQUEST;
            reply.headers_mut().insert(SEC_WEBSOCKET_VERSION, HeaderValue::from(13));
            return (Ok(reply), None);
        }
    };
    let upgrade = hyper::upgrade::on(&mut request);
    let request = Request::new(request.into_parts().0, Bytes::new(), source);
    if let Some(protocol) = choose_protocol(&request, &endpoint.config.protocols) {
        reply.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, protocol);
    }

    let (report, verdict) = oneshot::channel();
    let on_handshake = endpoint.config.handshake.clone();
    let asked = request.clone();
    _ = host::go_root(move || {
        let allowed = catch(|| on_handshake(&request));
        _ = report.send((allowed, request));
    });
    let refusal = match verdict.await {
        Ok((Ok(true), request)) => return (Ok(reply), Some(Box::new(Session { upgrade, request, endpoint }))),
        Ok((Ok(false), _)) => Error::with_status(403, "Forbidden").into(),
        Ok((Err(error), _)) => error,
        Err(_) => Error::with_status(503, "the server is busy").into(),
    };
    (Err((asked, refusal)), None)
}

fn choose_protocol(request: &Request, spoken: &[String]) -> Option<HeaderValue> {
    let lines = request.headers().get_all(SEC_WEBSOCKET_PROTOCOL).into_iter().filter_map(|line| line.to_str().ok());
    let mut offered = lines.flat_map(|line| line.split(',')).map(str::trim);
    offered.find(|name| spoken.iter().any(|spoken| spoken == name))?.parse().ok()
}
