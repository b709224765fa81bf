//! Turns an HTTP request into a WebSocket session.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use may_swoole_runtime::host;
use tokio::sync::oneshot;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::Session;
use crate::body::{Body, Reply, text_reply};
use crate::link::Link;
use crate::service::failure_reply;
use crate::{Request, callback};

pub(crate) fn is_handshake(head: &Parts, link: &Link) -> bool {
    link.settings().websocket.enabled
        && head.headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

pub(crate) async fn handshake(head: Parts, link: &Arc<Link>) -> Reply {
    let mut request = http::Request::from_parts(head, ());
    let mut reply = match create_response_with_body(&request, || Body::EMPTY) {
        Ok(reply) => reply,
        Err(error) => {
            let mut reply = text_reply(StatusCode::BAD_REQUEST, error);
            reply.headers_mut().insert(SEC_WEBSOCKET_VERSION, HeaderValue::from(13));
            return reply;
        }
    };
    let upgrade = hyper::upgrade::on(&mut request);
    let request = Request::new(request.into_parts().0, Bytes::new(), link.clone());
    if let Some(protocol) = choose_protocol(&request, &link.settings().websocket.protocols) {
        reply.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, protocol);
    }

    let (report, verdict) = oneshot::channel();
    _ = host::go_root(move || {
        let allowed = callback::catch(|| (request.server().0.settings.websocket.handshake)(&request));
        _ = report.send((allowed, request));
    });
    match verdict.await {
        Ok((Ok(true), request)) => {
            *link.upgrade.lock() = Some(Box::new(Session { upgrade, request }));
            reply
        }
        Ok((Ok(false), _)) => text_reply(StatusCode::FORBIDDEN, "Forbidden"),
        Ok((Err(error), _)) => failure_reply("on_handshake", &error),
        Err(_) => text_reply(StatusCode::SERVICE_UNAVAILABLE, "the server is busy"),
    }
}

fn choose_protocol(request: &Request, spoken: &[String]) -> Option<HeaderValue> {
    let lines = request.headers().get_all(SEC_WEBSOCKET_PROTOCOL).into_iter().filter_map(|line| line.to_str().ok());
    let mut offered = lines.flat_map(|line| line.split(',')).map(str::trim);
    offered.find(|name| spoken.iter().any(|spoken| spoken == name))?.parse().ok()
}
