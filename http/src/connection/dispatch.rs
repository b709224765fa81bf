//! Gets the reply to a request that has arrived: from a static file, the handler's coroutine, or the error hook.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::header::CONNECTION;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode, Version};
use may_swoole_runtime::{self as co, host};
use tokio::sync::OwnedSemaphorePermit;
use tracing::Span;

use super::state::{State, Turn};
use crate::response::body::{Body, Reply};
use crate::response::exchange::PendingReply;
use crate::{BoxError, Error, Failure, Request, Response};

/// A request that no handler will see. An HTTP/1 connection is closed after it.
pub(super) struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn unavailable(cause: &str) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, cause.to_owned())
    }
}

/// Passes the request through the tower layers, if there are any, and notes its route in `route`.
pub(super) async fn dispatch(
    state: &Arc<State>,
    head: Parts,
    body: Result<Bytes, Refusal>,
    route: &AtomicUsize,
) -> Reply {
    let Some(layers) = &state.worker.port.layers else { return answer(state, head, body, route).await };
    let (state, found) = (state.clone(), Arc::new(AtomicUsize::new(route.load(Relaxed))));
    // Also when the client leaves first.
    let noted = scopeguard::guard(found.clone(), |found| route.store(found.load(Relaxed), Relaxed));
    let bytes = body.as_ref().ok().cloned().unwrap_or_default();
    let reply = Box::pin(layers.answer(head, bytes, async move |head| answer(&state, head, body, &found).await)).await;
    drop(noted);
    reply
}

// Each connection keeps room for this future, so its rare branches are boxed.
async fn answer(state: &Arc<State>, head: Parts, body: Result<Bytes, Refusal>, route: &AtomicUsize) -> Reply {
    #[cfg(feature = "static-files")]
    if body.is_ok()
        && let Some(reply) = state.settings().static_files.reply(&head)
    {
        let status = reply.status();
        if status.as_u16() < 400 {
            return reply;
        }
        let request = Request::new(head, Bytes::new(), state.source.clone());
        let error = Error::with_status(status.as_u16(), status.canonical_reason().unwrap_or_default());
        return Box::pin(fail(state, request, error.into(), reply.into_parts().0.headers)).await;
    }

    let (request, refusal) = match body {
        Ok(body) => (Request::new(head, body, state.source.clone()), None),
        Err(refusal) => (Request::refused(head, state.source.clone()), Some(refusal)),
    };
    route.store(request.route_id(), Relaxed);
    let running = match refusal {
        None => Running::admit(state).await,
        Some(refusal) => Err(refusal),
    };
    let reply = match running.and_then(|running| start(&request, running)) {
        Ok(pending) => match pending.await {
            Ok(reply) => reply,
            Err(headers) => {
                let error = "a handler dropped its response without `end`, or panicked in another coroutine".into();
                return Box::pin(fail(state, request, error, headers)).await;
            }
        },
        Err(refusal) => return Box::pin(refuse(state, request, refusal)).await,
    };

    #[cfg(feature = "compression")]
    if state.settings().compression.applies_to(&reply) {
        let accepted = request.headers().get(http::header::ACCEPT_ENCODING).cloned();
        return Box::pin(state.settings().compression.compress(reply, accepted)).await;
    }
    reply
}

/// A running handler's place in the counts and within the concurrency limits.
struct Running {
    turn: Turn,
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl Running {
    async fn admit(state: &Arc<State>) -> Result<Self, Refusal> {
        let turn = match Turn::try_take(state) {
            Some(turn) => turn,
            None => Box::pin(Turn::take(state)).await,
        };
        let worker = &state.worker;
        let queued = match &worker.queue {
            Some(queue) => {
                let place = Box::pin(queue.clone().acquire_owned()).await;
                Some(place.map_err(|_| Refusal::unavailable("the server is shutting down"))?)
            }
            None => None,
        };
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

fn span_of(request: &Request) -> Span {
    tracing::info_span!(target: "may_swoole", "request", method = %request.method(), path = request.path())
}

/// Runs the handler up to its first wait. If it has answered by then, nothing is ever woken or queued.
fn start(request: &Request, running: Running) -> Result<PendingReply, Refusal> {
    let reply = PendingReply::new(HeaderMap::new());
    let (exchange, span, request) = (reply.0.clone(), span_of(request), request.clone());
    // The response is made in there, so that a coroutine that cannot start does not count as one that forgot to answer.
    let run = move || {
        if !span.is_disabled() {
            // The first defer runs last, so the handler's own are still in the span.
            let entered = span.entered();
            co::defer(move || drop(entered));
        }
        running.turn.0.worker.port.application.handle(&request, &Response::new(exchange));
    };
    host::go_root(run).map_err(|_| Refusal::unavailable("the server is busy"))?;
    Ok(reply)
}

async fn refuse(state: &State, request: Request, Refusal(status, reason): Refusal) -> Reply {
    let version = request.version();
    let mut reply = fail(state, request, Error::with_status(status.as_u16(), reason).into(), HeaderMap::new()).await;
    if version < Version::HTTP_2 {
        state.note_unread_body();
        reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    reply
}

/// The reply to a failure outside a handler's coroutine, which starts with `headers`.
async fn fail(state: &State, request: Request, error: BoxError, headers: HeaderMap) -> Reply {
    let reply = PendingReply::new(headers);
    {
        let (port, response) = (state.worker.port.clone(), Response::new(reply.0.clone()));
        let (has_hook, failure) = (port.application.has_error_hook(), Failure::from(error));
        let write =
            Rc::new(move || span_of(&request).in_scope(|| port.application.fail(&request, &response, &failure)));
        let in_coroutine = write.clone();
        // The hook also writes the 503 that says there is no room for a coroutine. It cannot wait then.
        if !has_hook || host::go_root(move || in_coroutine()).is_err() {
            write();
        }
    }
    reply.await.unwrap_or_else(|_| {
        let mut reply = Reply::new(Body::EMPTY);
        *reply.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
        reply
    })
}
