//! What a request must pass before any handler sees it: the checks on its head, and the reading of its body.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{COOKIE, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderValue, StatusCode, Version};
use hyper::body::{Body, Frame};
use may_swoole_runtime::host::Throttle;
use tokio::time::{Instant, timeout};

use super::dispatch::Refusal;
use super::state::State;
use crate::budget::{Buffer, NoRoom, Size};
use crate::request::check_fields;
use crate::settings::Settings;

fn bad_request(cause: impl ToString) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, cause.to_string())
}

pub(super) fn check_head(head: &mut Parts, settings: &Settings) -> Result<(), Refusal> {
    // Hyper keeps this limit only for HTTP/1. HTTP/2 clients send each cookie as a header of its own.
    if head.version == Version::HTTP_2
        && head.headers.len() - head.headers.get_all(COOKIE).iter().skip(1).count() > settings.max_headers
    {
        let cause = format!("more than {} headers", settings.max_headers);
        return Err(Refusal(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, cause));
    }
    settle_host(head)?;
    check_fields(head, settings.input_limits).map_err(bad_request)
}

/// Leaves one `Host` that a handler can rely on whatever the protocol, by RFC 9112, section 3.2.
fn settle_host(head: &mut Parts) -> Result<(), Refusal> {
    let mut hosts = head.headers.get_all(HOST).iter();
    match (hosts.next(), hosts.next()) {
        (None, _) if head.version == Version::HTTP_11 => return Err(bad_request("the request has no Host header")),
        (Some(_), Some(_)) => return Err(bad_request("the request has more than one Host header")),
        (Some(host), _) if !is_host(host.as_bytes()) => return Err(bad_request("the Host header is malformed")),
        _ => {}
    }
    if let Some(authority) = head.uri.authority() {
        let host = HeaderValue::from_str(authority.as_str()).ok().filter(|host| is_host(host.as_bytes()));
        head.headers.insert(HOST, host.ok_or_else(|| bad_request("the host in the target is malformed"))?);
    }
    Ok(())
}

/// Whether it is a name or an address, with or without a port.
fn is_host(host: &[u8]) -> bool {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_~%!$&'()*+,;=".contains(byte);
    let after_name = match host {
        [b'[', address @ ..] => {
            let length = address.iter().take_while(|byte| is_in_name(byte) || **byte == b':').count();
            address[length..].strip_prefix(b"]")
        }
        name => Some(&name[name.iter().take_while(|byte| is_in_name(byte)).count()..]),
    };
    match after_name {
        Some([]) => true,
        Some([b':', port @ ..]) => port.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

/// Hyper undoes only the last coding, which it has checked to be `chunked`.
fn check_codings(head: &Parts) -> Result<(), Refusal> {
    let lines = head.headers.get_all(TRANSFER_ENCODING).into_iter();
    let codings = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
    let mut codings = codings.filter(|coding| !coding.is_empty());
    match (codings.next(), codings.next()) {
        (Some(first), Some(_)) if first.eq_ignore_ascii_case(b"chunked") => {
            Err(bad_request("the body is chunked twice"))
        }
        (_, Some(_)) => Err(Refusal(StatusCode::NOT_IMPLEMENTED, "the only Transfer-Encoding here is chunked".into())),
        _ => Ok(()),
    }
}

pub(super) fn next_frame<B: Body + Unpin>(
    body: &mut B,
) -> impl Future<Output = Option<Result<Frame<B::Data>, B::Error>>> {
    poll_fn(|cx| Pin::new(&mut *body).poll_frame(cx))
}

/// Reads the whole body. Its claim on the budget goes into the head, and so ends with the request.
pub(super) async fn read_body(
    head: &mut Parts,
    body: &mut (impl Body<Data = Bytes> + Unpin),
    state: &State,
) -> Result<Bytes, Refusal> {
    check_codings(head)?;
    let (limit, patience) = (state.settings().max_body_size, state.settings().request_timeout);
    let too_large = || Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {limit} bytes"));
    // Refusing before the first read spares a client that sent `Expect` its upload.
    let size = match body.size_hint().exact().map(usize::try_from) {
        None => Size::AtMost(limit),
        Some(Ok(size)) if size <= limit => Size::Exactly(size),
        Some(_) => return Err(too_large()),
    };
    let budget = &state.worker.port.budget;
    let mut buffer = Buffer::default();
    let mut started = Instant::now();
    loop {
        let chunk = match timeout(patience.saturating_sub(started.elapsed()), next_frame(body)).await {
            Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            Ok(Some(Err(_))) => return Err(bad_request("the body is malformed")),
            Ok(None) => break,
            Err(_) => {
                return Err(Refusal(StatusCode::REQUEST_TIMEOUT, format!("the body took more than {patience:?}")));
            }
        };
        if chunk.len() > limit - buffer.bytes.len() {
            return Err(too_large());
        }
        // It lies in the connection's own buffer, as the head does.
        if buffer.bytes.is_empty() && body.is_end_stream() {
            return Ok(chunk);
        }
        let room = match (buffer.try_grow(budget, chunk.len(), size), size) {
            // An HTTP/2 stream that waited would use up the window of the others on its connection.
            (Err(NoRoom), Size::Exactly(size)) if head.version < Version::HTTP_2 => {
                let waiting_since = Instant::now();
                let room = buffer.wait_for_room(budget, chunk.len(), size, patience).await;
                started += waiting_since.elapsed();
                room
            }
            (room, _) => room,
        };
        if room.is_err() {
            static WARNINGS: Throttle = Throttle::new();
            WARNINGS.warn(format_args!("refusing uploads: max_body_memory is used up"));
            return Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, "too many uploads are in progress".into()));
        }
        buffer.bytes.extend_from_slice(&chunk);
    }
    state.framing.note_last_chunk();
    head.extensions.insert(Arc::new(buffer.claim));
    Ok(buffer.bytes.into())
}
