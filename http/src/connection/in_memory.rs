//! A request that comes from the test client, with no connection under it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;

use super::incoming::next_frame;
use super::protocol::HttpWorker;
use super::service::respond;
use super::state::{Busy, State};
use crate::tower::ReplyBody;

/// Must run on the worker's own event loop.
pub(crate) async fn answer_in_memory(
    worker: Arc<HttpWorker>,
    remote_addr: SocketAddr,
    request: http::Request<Bytes>,
) -> io::Result<http::Response<Bytes>> {
    let state = Arc::new(State::new(worker, remote_addr));
    let Ok(reply) = respond(Busy::begin(&state), request.map(ReplyBody::from)).await;
    let (head, mut body) = reply.into_parts();
    let mut collected = Vec::new();
    while let Some(frame) = next_frame(&mut body).await {
        collected.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    Ok(http::Response::from_parts(head, collected.into()))
}
