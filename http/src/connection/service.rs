//! One request from its head to its reply: limits, body, static files, the handler's coroutine, and compression.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, Version};
use hyper::body::{Body as _, Incoming};
use may_swoole_runtime::host;
use may_swoole_server::host::catch;
use tokio::sync::OwnedSemaphorePermit;

use super::incoming::{check_head, next_frame, read_body};
use super::outgoing::Outgoing;
use super::socket::LINGER;
use super::state::{Busy, State, Turn};
use crate::error::kind_of;
use crate::response::body::{Body, Reply, text_reply};
use crate::response::exchange::PendingReply;
use crate::response::failure::{failure_reply, internal_error};
use crate::{ErrorKind, Request, Response};

/// A request that no handler will see. An HTTP/1 connection is closed after it.
pub(super) struct Refusal(pub StatusCode, pub String);

impl Refusal {
    fn unavailable(cause: &str) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, cause.to_owned())
    }

    fn into_reply(self, state: &State, version: Version, mut unread: Incoming) -> Reply {
        let mut reply = text_reply(self.0, self.1);
        if version < Version::HTTP_2 {
            state.note_unread_body();
            reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        } else if !unread.is_end_stream() {
            // Dropping the body resets the stream, and some clients then report that in place of the reply.
            let discard = async move { while let Some(Ok(_)) = next_frame(&mut unread).await {} };
            tokio::spawn(tokio::time::timeout(LINGER, discard));
        }
        reply
    }
}

pub(crate) async fn respond(
    busy: Busy,
    request: http::Request<Incoming>,
) -> Result<http::Response<Outgoing>, Infallible> {
    let (is_head, version) = (request.method() == Method::HEAD, request.version());
    let (head, mut body) = request.into_parts();
    let answered = answer(&busy.0, head, &mut body).await;
    let mut reply = answered.unwrap_or_else(|refusal| refusal.into_reply(&busy.0, version, body));
    if matches!(reply.status(), StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
        *reply.body_mut() = Body::EMPTY;
    } else if is_head && let Some(length) = std::mem::replace(reply.body_mut(), Body::EMPTY).remaining() {
        reply.headers_mut().insert(CONTENT_LENGTH, length.into());
    }
    Ok(reply.map(|body| Outgoing::new(body, busy, version)))
}

// Each connection keeps room for this future, so its rare branches are boxed.
async fn answer(state: &Arc<State>, mut head: Parts, body: &mut Incoming) -> Result<Reply, Refusal> {
    let settings = state.settings();
    check_head(&mut head, settings)?;
    let body = if body.is_end_stream() { Bytes::new() } else { Box::pin(read_body(&mut head, body, state)).await? };

    #[cfg(feature = "websocket")]
    if crate::websocket::is_handshake(&head, &settings.websocket) {
        let endpoint = state.worker.port.websocket.clone();
        let (reply, session) = Box::pin(crate::websocket::handshake(head, state.source.clone(), endpoint)).await;
        if session.is_some() {
            state.framing.note_upgrade();
        }
        *state.upgrade.lock() = session;
        return Ok(reply);
    }
    #[cfg(feature = "static-files")]
    if let Some(reply) = settings.static_files.reply(&head) {
        return Ok(reply);
    }
    #[cfg(feature = "compression")]
    let accepted = head.headers.get(http::header::ACCEPT_ENCODING).cloned();

    let turn = match Turn::try_take(state) {
        Some(turn) => turn,
        None => Box::pin(Turn::take(state)).await,
    };
    let queued = match &state.worker.queue {
        Some(queue) => {
            let place = Box::pin(queue.clone().acquire_owned()).await;
            Some(place.map_err(|_| Refusal::unavailable("the server is shutting down"))?)
        }
        None => None,
    };
    let reply = start_handler(Request::new(head, body, state.source.clone()), Running::admit(turn, queued)?)?.await;

    #[cfg(feature = "compression")]
    if settings.compression.applies_to(&reply) {
        return Ok(Box::pin(settings.compression.compress(reply, accepted)).await);
    }
    Ok(reply)
}

/// A running handler's place in the counts and within the concurrency limits.
struct Running {
    turn: Turn,
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl Running {
    fn admit(turn: Turn, queued: Option<OwnedSemaphorePermit>) -> Result<Self, Refusal> {
        let worker = &turn.0.worker;
        let admitted = worker.port.admission.clone().map(|admission| admission.try_acquire_owned());
        let admitted = admitted.transpose().map_err(|_| Refusal::unavailable("the server is busy"))?;
        worker.counters.running.fetch_add(1, Relaxed);
        Ok(Self { turn, _permits: [queued, admitted] })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.turn.0.worker.counters.running.fetch_sub(1, Relaxed);
    }
}

/// Runs the handler up to its first wait. If it has answered by then, nothing is ever woken or queued.
fn start_handler(request: Request, running: Running) -> Result<PendingReply, Refusal> {
    let (response, reply) = Response::new();
    // Without this copy, a coroutine that cannot start would be logged as a handler that forgot to answer.
    let unstarted = response.clone();
    let started = host::go_root(move || {
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let handler = &running.turn.0.settings().handler;
        if let Err(error) = catch(|| handler(request, response.clone())) {
            // `Disconnected` is logged unless it is about this request's own client, and not about a `push` to another.
            let is_about_another = kind_of(&error) == Some(ErrorKind::Disconnected) && response.is_writable();
            let error = if is_about_another { error.to_string().into() } else { error };
            response.fail(failure_reply(format_args!("{method} {}", uri.path()), &error));
        }
    });
    if started.is_err() {
        unstarted.fail(internal_error());
        return Err(Refusal::unavailable("the server is busy"));
    }
    Ok(reply)
}
