//! One request from its head to its reply. `incoming` checks and reads it, and `dispatch` answers it.

use std::convert::Infallible;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Method, StatusCode, Version};

use super::dispatch::dispatch;
use super::incoming::{check_head, next_frame, read_body};
use super::outgoing::Outgoing;
use super::socket::LINGER;
use super::state::Busy;
use super::tally::Tally;
use crate::response::body::Body;
use crate::response::exchange::StatedLength;

/// The request comes from hyper or from the test client.
pub(super) async fn respond(
    busy: Busy,
    request: http::Request<impl hyper::body::Body<Data = Bytes, Error: Send> + Unpin + Send + 'static>,
) -> Result<http::Response<Outgoing>, Infallible> {
    let (is_head, version) = (request.method() == Method::HEAD, request.version());
    let (mut head, mut body) = request.into_parts();
    let tally = Tally::begin(&busy.0, &head);
    let received = match check_head(&mut head, busy.0.settings()) {
        Ok(()) if body.is_end_stream() => Ok(Bytes::new()),
        // Boxed, because each connection keeps room for this future.
        Ok(()) => Box::pin(read_body(&mut head, &mut body, &busy.0)).await,
        Err(refusal) => Err(refusal),
    };
    if received.is_err() && version == Version::HTTP_2 && !body.is_end_stream() {
        // Dropping the body resets the stream, and some clients then report that in place of the reply.
        let discard = async move { while let Some(Ok(_)) = next_frame(&mut body).await {} };
        tokio::spawn(tokio::time::timeout(LINGER, discard));
    }
    let mut reply = dispatch(&busy.0, head, received, &tally.route).await;
    if matches!(reply.status(), StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
        *reply.body_mut() = Body::EMPTY;
    } else if is_head {
        let measured = std::mem::replace(reply.body_mut(), Body::EMPTY).remaining();
        let stated = reply.extensions().get().map(|&StatedLength(length)| length);
        if let Some(length) = measured.filter(|&length| length > 0).or(stated).or(measured) {
            reply.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
    }
    #[cfg(feature = "websocket")]
    if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
        busy.0.framing.note_upgrade();
        *busy.0.upgrade.lock() = reply.extensions_mut().remove().map(Box::new);
    }
    // After a reload, this is what moves a keep-alive client to the new process without failing a request.
    if busy.0.worker.server.is_stopping() && version < Version::HTTP_2 && !reply.status().is_informational() {
        reply.headers_mut().insert(http::header::CONNECTION, http::HeaderValue::from_static("close"));
    }
    tally.end(reply.status(), reply.body().remaining());
    Ok(reply.map(|body| Outgoing::new(body, busy, version)))
}
