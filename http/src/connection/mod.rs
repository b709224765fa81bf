//! One client's connection: a task on its worker, which holds a coroutine only while a handler runs.

mod dispatch;
mod in_memory;
mod incoming;
mod outgoing;
mod protocol;
mod service;
mod socket;
mod state;
mod tally;
mod targets;

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use hyper::body::{Body as _, Incoming};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use may_swoole_runtime::host::Throttle;
use may_swoole_server::host::{Connection, Evictable};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{Sleep, sleep};

pub(crate) use self::in_memory::answer_in_memory;
use self::outgoing::Outgoing;
pub(crate) use self::protocol::{Http, HttpWorker};
use self::service::respond;
use self::socket::Socket;
use self::state::{Busy, State, Wait};
use self::targets::LenientTargets;
pub(crate) use self::targets::escape_target;
use crate::settings::DEFAULT_MAX_HEADERS;

/// How much hyper may read at once, or hold of a streamed reply. After an upload, a connection keeps this much.
const HTTP1_BUFFER: usize = 64 * 1024;
#[cfg(feature = "http2")]
const HTTP2_SEND_BUFFER: usize = 256 * 1024;

const REQUEST_TIMEOUT: &[u8] = b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// A socket, with or without TLS.
trait Transport: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Transport for T {}

/// Serves a connection until it closes.
async fn serve(worker: Arc<HttpWorker>, connection: Connection) {
    let state = Arc::new(State::new(worker, connection.remote_addr));
    let socket = Socket::new(connection.stream, state.clone());

    // The rarer protocols are boxed, so that a plain connection does not carry their state.
    #[cfg(feature = "tls")]
    if let Some(tls) = &connection.tls {
        return Box::pin(serve_tls(tls, socket, &state)).await;
    }
    serve_http1(socket, &state).await;
}

#[cfg(feature = "tls")]
async fn serve_tls(tls: &may_swoole_server::host::Tls, socket: Socket, state: &Arc<State>) {
    let Some(stream) = tls.accept(socket, state.settings().request_timeout, &state.worker.server).await else { return };
    state.partial_head.store(false, Relaxed);
    #[cfg(feature = "http2")]
    if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        return Box::pin(serve_http2(stream, state)).await;
    }
    serve_http1(stream, state).await;
}

fn service_for(
    state: Arc<State>,
) -> impl Service<http::Request<Incoming>, Response = http::Response<Outgoing>, Error = Infallible, Future: Send + 'static>
+ Send {
    service_fn(move |request: http::Request<Incoming>| {
        state.framing.note_head(request.body().size_hint().exact());
        respond(Busy::begin(&state), request)
    })
}

async fn serve_http1(transport: impl Transport, state: &Arc<State>) {
    let mut connection = {
        let settings = state.settings();
        let mut builder = http1::Builder::new();
        // Hyper's own header timeout would set a timer for every request; `drive` sets one only for slow ones.
        builder.header_read_timeout(None).half_close(true);
        builder.max_header_size(settings.max_header_size).max_buf_size(settings.max_header_size.max(HTTP1_BUFFER));
        if settings.max_headers != DEFAULT_MAX_HEADERS {
            builder.max_headers(settings.max_headers);
        }
        let service = service_for(state.clone());
        let transport = LenientTargets::new(transport, state.framing.clone());
        builder.serve_connection(TokioIo::new(transport), service).with_upgrades()
    };
    let outcome = drive(&mut connection, |connection| connection.graceful_shutdown(), state, State::http1_wait).await;

    // The parts are gone if the connection was upgraded.
    let Some((mut transport, _unread)) = connection.into_parts().map(|parts| (parts.io.into_inner(), parts.read_buf))
    else {
        #[cfg(feature = "websocket")]
        if let Some(session) = { state.upgrade.lock().take() } {
            state.is_newly_upgraded.store(true, Relaxed);
            let HttpWorker { port, write_turns, .. } = &*state.worker;
            Box::pin(session.run(port.settings.websocket_limits(), &port.budget, write_turns)).await;
        }
        return;
    };
    match outcome {
        #[cfg(feature = "http2")]
        Ok(Err(error)) if error.is_parse_version_h2() && state.settings().http2 => {
            use tokio::io::AsyncReadExt;
            let (reader, writer) = tokio::io::split(transport);
            let rewound = tokio::io::join(std::io::Cursor::new(_unread).chain(reader), writer);
            Box::pin(serve_http2(rewound, state)).await;
        }
        Err(Wait::Head(_)) if state.partial_head.load(Relaxed) => {
            _ = transport.write_all(REQUEST_TIMEOUT).await;
            _ = transport.shutdown().await;
        }
        Ok(Err(error)) if error.is_parse() => {
            static WARNINGS: Throttle = Throttle::new();
            WARNINGS.warn(format_args!("refused a request from {}: {error}", state.source.remote_addr));
        }
        _ => {}
    }
}

#[cfg(feature = "http2")]
async fn serve_http2(transport: impl Transport, state: &Arc<State>) {
    let service = service_for(state.clone());
    let mut connection = hyper::server::conn::http2::Builder::new(hyper_util::rt::TokioExecutor::new())
        .max_header_list_size(state.settings().max_header_size.try_into().unwrap_or(u32::MAX))
        .max_send_buf_size(HTTP2_SEND_BUFFER)
        .max_concurrent_streams(state::MAX_HANDLERS as u32)
        .serve_connection(TokioIo::new(transport), service);
    tokio::select! {
        _ = drive(&mut connection, |connection| connection.graceful_shutdown(), state, State::http2_wait) => {}
        () = state.stopped_reading() => {}
    }
}

/// Polls a hyper connection to its end, or until the client has kept it waiting too long.
async fn drive<C: Future + Unpin>(
    connection: &mut C,
    close_gracefully: impl Fn(Pin<&mut C>),
    state: &State,
    current_wait: impl Fn(&State) -> Option<Wait>,
) -> Result<C::Output, Wait> {
    let server = &state.worker.server;
    let mut server_closing = pin!(server.closing());
    let (mut subscribed, mut closing) = (false, false);
    let mut timer: Option<(Wait, Pin<Box<Sleep>>)> = None;
    let mut evictable = None;
    poll_fn(|cx| {
        let evictable = evictable.get_or_insert_with(|| Evictable::new(server, cx.waker()));
        // A task's waker never changes, so one poll subscribes until the stop begins, and requests take no shared lock.
        let must_poll = !std::mem::replace(&mut subscribed, true) || server.is_stopping();
        if !closing && (must_poll && server_closing.as_mut().poll(cx).is_ready() || evictable.is_evicted()) {
            closing = true;
            close_gracefully(Pin::new(connection));
        }
        if let Poll::Ready(output) = Pin::new(&mut *connection).poll(cx) {
            return Poll::Ready(Ok(output));
        }
        let wait = current_wait(state);
        let idle_after = state.idle_after(wait);
        // An HTTP/2 client has been told, and need not answer.
        if evictable.is_evicted() && idle_after.is_some() {
            return Poll::Ready(Err(Wait::Idle(0)));
        }
        evictable.note_idle(idle_after);
        let Some(wait) = wait else {
            timer = None;
            return Poll::Pending;
        };
        timer.take_if(|(timed, _)| *timed != wait);
        let (_, timer) = timer.get_or_insert_with(|| {
            let settings = state.settings();
            let idle_timeout = settings.idle_timeout.filter(|_| matches!(wait, Wait::Idle(_)));
            (wait, Box::pin(sleep(idle_timeout.unwrap_or(settings.request_timeout))))
        });
        timer.as_mut().poll(cx).map(|()| Err(wait))
    })
    .await
}
