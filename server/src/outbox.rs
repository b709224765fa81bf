//! What waits to be sent to one TCP client.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::task::{Poll, Waker};

use may_swoole_runtime as co;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub(crate) struct Outbox {
    pub remote_addr: SocketAddr,
    /// Senders wait while this many bytes do.
    limit: usize,
    state: Mutex<State>,
    /// The senders that wait for room, oldest first.
    line: tokio::sync::Mutex<()>,
    /// Tells the first of them that the bytes were taken, or that the outbox is closed.
    emptied: Notify,
}

#[derive(Default)]
struct State {
    bytes: Vec<u8>,
    waiting_senders: usize,
    is_closed: bool,
    writer: Option<Waker>,
}

impl State {
    fn wake_writer(&mut self) {
        if let Some(writer) = self.writer.take() {
            writer.wake();
        }
    }
}

impl Outbox {
    pub fn new(remote_addr: SocketAddr, limit: usize) -> Self {
        Self { remote_addr, limit, state: Mutex::default(), line: Default::default(), emptied: Notify::new() }
    }

    /// Suspends while there is no room, and returns false if the outbox is closed. An interrupted call adds nothing.
    pub fn add(&self, bytes: &[u8]) -> co::Result<bool> {
        let mut state = self.state.lock();
        if state.waiting_senders == 0
            && let Some(is_added) = self.try_add(&mut state, bytes)
        {
            return Ok(is_added);
        }
        state.waiting_senders += 1;
        drop(state);
        scopeguard::defer!(self.state.lock().waiting_senders -= 1);
        co::wait(async {
            let _first_in_line = self.line.lock().await;
            loop {
                let emptied = pin!(self.emptied.notified());
                if let Some(is_added) = { self.try_add(&mut self.state.lock(), bytes) } {
                    return is_added;
                }
                emptied.await;
            }
        })
    }

    /// `None` if there is no room.
    fn try_add(&self, state: &mut State, bytes: &[u8]) -> Option<bool> {
        if state.is_closed {
            return Some(false);
        }
        (state.bytes.len() < self.limit).then(|| {
            state.bytes.extend_from_slice(bytes);
            state.wake_writer();
            true
        })
    }

    /// Takes nothing more, and keeps what it has. Returns whether it was open.
    pub fn close(&self) -> bool {
        let mut state = self.state.lock();
        let was_open = !std::mem::replace(&mut state.is_closed, true);
        state.wake_writer();
        drop(state);
        self.emptied.notify_waiters();
        was_open
    }

    pub fn is_open(&self) -> bool {
        !self.state.lock().is_closed
    }

    /// Waits for bytes, and swaps them into the empty `batch`. Returns false once the outbox is closed and empty.
    pub fn take(&self, batch: &mut Vec<u8>) -> impl Future<Output = bool> {
        poll_fn(|cx| {
            let mut state = self.state.lock();
            if state.bytes.is_empty() && !state.is_closed {
                state.writer = Some(cx.waker().clone());
                return Poll::Pending;
            }
            std::mem::swap(&mut state.bytes, batch);
            if state.waiting_senders > 0 {
                self.emptied.notify_waiters();
            }
            Poll::Ready(!batch.is_empty())
        })
    }
}
