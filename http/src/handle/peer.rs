//! The queue to one WebSocket client, and how long a sender waits for it.
//!
//! A message is queued first, and its sender waits afterwards. So messages keep the order of the calls, and one for many
//! clients reaches all of them at once.

use std::any::Any;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::Poll;

use bytes::Bytes;
use may_swoole_runtime as co;
use may_swoole_runtime::host::Throttle;
use tokio::sync::{Notify, mpsc};
use tungstenite::protocol::frame::coding::{CloseCode, Control, OpCode};

use super::Message;
use crate::{ConnectionId, Error, Result};

/// What a queued message costs besides its data, so that empty ones are bounded too.
const MESSAGE_OVERHEAD: u64 = 64;
/// A control frame holds 125 bytes, two of them the code.
const MAX_REASON: usize = 123;
/// A sender to many waits when even the fastest of them is this many buffers behind.
const GROUP_BUFFERS: u64 = 4;
/// A client that nobody waits for is dropped when it is this many buffers behind the fastest.
const MOST_BUFFERS: u64 = 32;

/// Whether a close frame may carry this code. Tungstenite's own list lacks 1014, which proxies send.
pub(crate) fn is_close_code(code: u16) -> bool {
    matches!(code, 1000..=1003 | 1007..=1014 | 3000..=4999)
}

/// A frame on its way. All its recipients share the payload.
pub(crate) struct Queued {
    pub opcode: OpCode,
    pub payload: Bytes,
}

pub(crate) struct Peer {
    pub id: ConnectionId,
    /// What the handshake attached.
    pub value: Arc<dyn Any + Send + Sync>,
    queue: mpsc::UnboundedSender<Queued>,
    buffer_size: u64,
    /// The cost of all that was ever queued, and of all that was sent.
    queued: AtomicU64,
    sent: AtomicU64,
    is_open: AtomicBool,
    /// Something was sent, or the connection has closed.
    progress: Notify,
    overflow: Notify,
    /// Tells the session to drop the client.
    pub evicted: Notify,
}

impl Peer {
    pub fn new(
        id: ConnectionId,
        value: Arc<dyn Any + Send + Sync>,
        buffer_size: usize,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Queued>) {
        let (queue, receiver) = mpsc::unbounded_channel();
        let (queued, sent, progress, overflow, evicted) = Default::default();
        let (buffer_size, is_open) = (buffer_size as u64, true.into());
        (Arc::new(Self { id, value, queue, buffer_size, queued, sent, is_open, progress, overflow, evicted }), receiver)
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(SeqCst)
    }

    /// A message that is larger than the buffer counts as one buffer.
    pub fn cost(&self, frame: &Queued) -> u64 {
        (frame.payload.len() as u64 + MESSAGE_OVERHEAD).min(self.buffer_size)
    }

    /// Returns the frame's end, in the terms of `queued`.
    fn enqueue(&self, frame: Queued) -> u64 {
        let cost = self.cost(&frame);
        let end = self.queued.fetch_add(cost, SeqCst) + cost;
        _ = self.queue.send(frame);
        if !self.is_within(1, end) {
            self.overflow.notify_one();
        }
        end
    }

    /// How much must still be sent to get to `end`.
    fn backlog(&self, end: u64) -> u64 {
        end.saturating_sub(self.sent.load(SeqCst))
    }

    fn is_within(&self, buffers: u64, end: u64) -> bool {
        self.backlog(end) <= buffers * self.buffer_size
    }

    pub fn note_sent(&self, cost: u64) {
        self.sent.fetch_add(cost, SeqCst);
        self.progress.notify_waiters();
    }

    /// Ends when more than the buffer is waiting.
    pub async fn overflowing(&self) {
        while self.is_within(1, self.queued.load(SeqCst)) {
            self.overflow.notified().await;
        }
    }

    /// Lets nothing more be queued. Returns whether the connection was open until now.
    pub fn seal(&self) -> bool {
        let was_open = self.is_open.swap(false, SeqCst);
        self.progress.notify_waiters();
        was_open
    }

    /// Queues a close frame behind what has been pushed. Only the first call has an effect.
    pub fn close(&self, code: CloseCode, reason: &str) {
        let reason = &reason.as_bytes()[..reason.floor_char_boundary(MAX_REASON)];
        // That code stands for a frame without one.
        let payload =
            if code == CloseCode::Status { vec![] } else { [&u16::from(code).to_be_bytes(), reason].concat() };
        if self.seal() {
            self.enqueue(Queued { opcode: OpCode::Control(Control::Close), payload: payload.into() });
        }
    }

    pub fn evict(&self, cause: &str) {
        static WARNINGS: Throttle = Throttle::new();
        WARNINGS.warn(format_args!("dropping WebSocket connection {}: {cause}", self.id));
        self.seal();
        self.evicted.notify_one();
    }

    /// Waits as a push does, so that pongs cannot pile up for a client that does not read.
    pub async fn pong(&self, payload: Bytes) {
        let end = self.enqueue(Queued { opcode: OpCode::Control(Control::Pong), payload });
        first_within(1, &[(self, end)]).await;
    }

    /// Queues a message, and suspends while the buffer is full.
    pub fn push(&self, message: Message) -> Result<()> {
        if self.is_open() && pace(1, &[(self, self.enqueue(message.into()))])? {
            return Ok(());
        }
        Err(Error::undelivered(self.id))
    }
}

/// Queues a message for those of `peers` that are open, and goes at the pace of the fastest.
pub(super) fn push_all(peers: &[Arc<Peer>], message: &Message) -> Result<()> {
    let open = peers.iter().filter(|peer| peer.is_open());
    let queued: Vec<_> = open.map(|peer| (&**peer, peer.enqueue(message.clone().into()))).collect();
    drop_laggards(&queued, queued.iter().map(|(peer, end)| peer.backlog(*end)).min().unwrap_or(0));
    pace(GROUP_BUFFERS, &queued).map(drop)
}

fn drop_laggards(queued: &[(&Peer, u64)], least_backlog: u64) {
    for (peer, end) in queued {
        if !peer.is_within(MOST_BUFFERS, end.saturating_sub(least_backlog)) {
            peer.evict("it has fallen too far behind");
        }
    }
}

fn is_any_within(buffers: u64, queued: &[(&Peer, u64)]) -> bool {
    queued.iter().any(|(peer, end)| peer.is_open() && peer.is_within(buffers, *end))
}

/// Suspends until one of the peers is within so many buffers of its message. Returns `false` if all close first.
fn pace(buffers: u64, queued: &[(&Peer, u64)]) -> Result<bool> {
    if is_any_within(buffers, queued) {
        return Ok(true);
    }
    // A sender whose waits are cut short must not be able to queue without end.
    Ok(co::wait(first_within(buffers, queued)).inspect_err(|_| drop_laggards(queued, 0))?)
}

async fn first_within(buffers: u64, queued: &[(&Peer, u64)]) -> bool {
    loop {
        // Made before the checks, so that they hear of any later progress.
        let mut changes: Vec<_> = queued.iter().map(|(peer, _)| Box::pin(peer.progress.notified())).collect();
        if is_any_within(buffers, queued) {
            return true;
        }
        if !queued.iter().any(|(peer, _)| peer.is_open()) {
            return false;
        }
        poll_fn(|cx| {
            let has_changed = changes.iter_mut().any(|change| change.as_mut().poll(cx).is_ready());
            if has_changed { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}
