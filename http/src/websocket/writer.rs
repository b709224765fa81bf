//! Sends what is queued for a client. A large payload goes out from the one copy that all its recipients share.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedReceiver;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, OpCode};

use crate::handle::peer::{Peer, Queued};

/// Smaller frames are joined into writes of about this size.
const BATCH: usize = 16 * 1024;
/// How many large writes a worker makes before it looks for other work.
const WRITES_PER_ROUND: usize = 32;

/// Spreads a worker's large writes over its rounds. A broadcast wakes every recipient at once, and a request that came
/// next would otherwise wait for all their copying.
pub(crate) struct WriteTurns(Semaphore);

impl Default for WriteTurns {
    fn default() -> Self {
        Self(Semaphore::new(WRITES_PER_ROUND))
    }
}

impl WriteTurns {
    async fn wait(&self) {
        let _place = self.0.acquire().await;
        tokio::task::yield_now().await;
    }
}

/// Returns once a close frame has been sent.
pub(super) async fn write(
    output: &mut (impl AsyncWrite + Unpin),
    mut queued: UnboundedReceiver<Queued>,
    peer: &Peer,
    push_timeout: Duration,
    turns: &WriteTurns,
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
            let turns = (batch.remaining() >= BATCH).then_some(turns);
            if unless_stalled(output.write_buf(&mut batch), peer, push_timeout, turns).await? == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
        }
        unless_stalled(output.flush(), peer, push_timeout, None).await?;
        peer.note_sent(cost);
    }
    Ok(())
}

/// Gives up on a client that has taken nothing for `push_timeout`, once its buffer is full.
///
/// The time counts from its last read, so that a sender who meets several such clients waits only once. Each try at
/// `write` waits for one of `turns`, and a client is judged only after a try, so that wait is never held against it.
async fn unless_stalled<T>(
    write: impl Future<Output = io::Result<T>>,
    peer: &Peer,
    push_timeout: Duration,
    turns: Option<&WriteTurns>,
) -> io::Result<T> {
    let mut write = pin!(write);
    let mut stalled = pin!(async {
        tokio::time::sleep(push_timeout).await;
        peer.overflowing().await;
    });
    loop {
        if let Some(turns) = turns {
            turns.wait().await;
        }
        let mut has_tried = false;
        let outcome = poll_fn(|cx| {
            if std::mem::replace(&mut has_tried, true) {
                return Poll::Ready(None);
            }
            if let Poll::Ready(written) = write.as_mut().poll(cx) {
                return Poll::Ready(Some(written));
            }
            ready!(stalled.as_mut().poll(cx));
            peer.evict("it does not read");
            Poll::Ready(Some(Err(io::ErrorKind::TimedOut.into())))
        });
        if let Some(outcome) = outcome.await {
            return outcome;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tungstenite::protocol::frame::coding::CloseCode;

    use super::*;

    #[tokio::test]
    async fn other_work_runs_amid_a_large_broadcast() {
        let (turns, payload) = (Arc::new(WriteTurns::default()), Bytes::from(vec![7; BATCH]));
        let mut writers = Vec::new();
        for id in 0..1000 {
            let (peer, queued) = Peer::new(id.into(), Arc::new(()), 1 << 20);
            peer.push(payload.clone().into()).unwrap();
            peer.close(CloseCode::Normal, "");
            let turns = turns.clone();
            writers.push(tokio::spawn(async move {
                write(&mut tokio::io::sink(), queued, &peer, Duration::ZERO, &turns).await
            }));
        }
        let latecomer =
            tokio::spawn(async move { (writers.iter().filter(|writer| writer.is_finished()).count(), writers) });
        let (served_before, writers) = latecomer.await.unwrap();
        assert!(served_before <= WRITES_PER_ROUND, "{served_before} clients came first");
        for writer in writers {
            writer.await.unwrap().unwrap();
        }
    }
}
