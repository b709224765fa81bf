//! Sends what is queued for a client. A large payload goes out from the one copy that all its recipients share.

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc::UnboundedReceiver;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, OpCode};

use crate::handle::peer::{Peer, Queued};

/// Smaller frames are joined into writes of about this size.
const BATCH: usize = 16 * 1024;

/// Returns once a close frame has been sent.
pub(super) async fn write(
    output: &mut (impl AsyncWrite + Unpin),
    mut queued: UnboundedReceiver<Queued>,
    peer: &Peer,
    push_timeout: Duration,
) -> io::Result<()> {
    let mut is_closed = false;
    while !is_closed && let Some(first) = queued.recv().await {
        let (mut joined, mut large, mut cost) = (Vec::new(), Bytes::new(), 0);
        for frame in std::iter::once(first).chain(std::iter::from_fn(|| queued.try_recv().ok())) {
            cost += peer.cost(&frame);
            is_closed = frame.opcode == OpCode::Control(Control::Close);
            let (header, length) =
                (FrameHeader { opcode: frame.opcode, ..FrameHeader::default() }, frame.payload.len());
            joined.reserve(header.len(length as u64) + if length < BATCH { length } else { 0 });
            header.format(length as u64, &mut joined).map_err(io::Error::other)?;
            if length >= BATCH {
                large = frame.payload;
                break;
            }
            joined.extend_from_slice(&frame.payload);
            if is_closed || joined.len() >= BATCH {
                break;
            }
        }
        let mut batch = joined.as_slice().chain(large);
        while batch.has_remaining() {
            if unless_stalled(output.write_buf(&mut batch), peer, push_timeout).await? == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
        }
        unless_stalled(output.flush(), peer, push_timeout).await?;
        peer.note_sent(cost);
    }
    Ok(())
}

/// Gives up on a client that has taken nothing for `push_timeout`, once its buffer is full.
///
/// The time counts from its last read, so that a sender who meets several such clients waits only once.
async fn unless_stalled<T>(
    write: impl Future<Output = io::Result<T>>,
    peer: &Peer,
    push_timeout: Duration,
) -> io::Result<T> {
    let stalled = async {
        tokio::time::sleep(push_timeout).await;
        peer.overflowing().await;
    };
    tokio::select! {
        biased;
        written = write => written,
        () = stalled => {
            peer.evict("it does not read");
            Err(io::ErrorKind::TimedOut.into())
        }
    }
}
