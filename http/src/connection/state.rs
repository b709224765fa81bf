//! What is known of one connection: how far its requests are, and what it is waiting for.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use tokio::sync::Notify;

use super::protocol::HttpWorker;
use super::targets::Framing;
use crate::request::Source;
use crate::settings::Settings;

/// How many handlers one connection may have running, and how many HTTP/2 streams it may have open.
pub(super) const MAX_HANDLERS: usize = 200;

/// What a connection shares with its socket and its requests.
pub(crate) struct State {
    pub worker: Arc<HttpWorker>,
    pub source: Arc<Source>,
    pub framing: Arc<Framing>,
    /// How many handlers of this connection are running.
    handlers: AtomicUsize,
    handler_ended: Notify,
    requests_begun: AtomicUsize,
    requests_ended: AtomicUsize,
    /// Changes with every read and write, so that the idle timeout starts anew.
    traffic: AtomicUsize,
    /// A reply is waiting for the client to read.
    write_blocked: AtomicBool,
    /// Bytes have come that are not yet a whole request head.
    pub partial_head: AtomicBool,
    /// A request was refused before all of its body had been read.
    unread_body: AtomicBool,
    /// How many HTTP/2 replies wait for the client to take more, and how often that has changed.
    waiting_replies: AtomicUsize,
    reply_progress: AtomicUsize,
    /// The connection must end with a reset, so that half a reply does not look whole.
    broken_reply: AtomicBool,
    /// What takes over the connection when HTTP is done with it.
    #[cfg(feature = "websocket")]
    pub upgrade: parking_lot::Mutex<Option<Box<crate::websocket::Session>>>,
    /// The socket has yet to be set up for WebSocket.
    #[cfg(feature = "websocket")]
    pub is_newly_upgraded: AtomicBool,
}

impl State {
    pub fn new(worker: Arc<HttpWorker>, remote_addr: SocketAddr) -> Self {
        Self {
            source: Arc::new(Source {
                server: worker.server.clone(),
                worker_id: worker.id,
                remote_addr,
                input_limits: worker.port.settings.input_limits,
                routes: worker.port.application.table.clone(),
                proxies: worker.port.proxies.clone(),
            }),
            worker,
            framing: Arc::default(),
            handlers: AtomicUsize::new(0),
            handler_ended: Notify::new(),
            requests_begun: AtomicUsize::new(0),
            requests_ended: AtomicUsize::new(0),
            traffic: AtomicUsize::new(0),
            write_blocked: AtomicBool::new(false),
            partial_head: AtomicBool::new(false),
            unread_body: AtomicBool::new(false),
            waiting_replies: AtomicUsize::new(0),
            reply_progress: AtomicUsize::new(0),
            broken_reply: AtomicBool::new(false),
            #[cfg(feature = "websocket")]
            upgrade: Default::default(),
            #[cfg(feature = "websocket")]
            is_newly_upgraded: AtomicBool::new(false),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.worker.port.settings
    }

    pub fn note_output(&self, is_blocked: bool) {
        self.note_traffic();
        self.write_blocked.store(is_blocked, Relaxed);
    }

    fn note_traffic(&self) {
        // Only the connection's own task writes this.
        self.traffic.store(self.traffic.load(Relaxed).wrapping_add(1), Relaxed);
    }

    pub fn note_input(&self) {
        self.note_traffic();
        if !self.is_busy() {
            self.partial_head.store(true, Relaxed);
        }
    }

    pub fn note_unread_body(&self) {
        self.unread_body.store(true, Relaxed);
    }

    pub fn note_reply_progress(&self, awaits_client: bool) {
        self.waiting_replies.fetch_add(if awaits_client { 1 } else { usize::MAX }, Relaxed);
        self.reply_progress.fetch_add(1, Relaxed);
    }

    pub fn note_broken_reply(&self) {
        self.broken_reply.store(true, Relaxed);
    }

    pub fn has_broken_reply(&self) -> bool {
        self.broken_reply.load(Relaxed)
    }

    /// Ends once HTTP/2 replies have waited a whole `send_timeout` without the client taking anything.
    #[cfg(feature = "http2")]
    pub async fn stopped_reading(&self) {
        loop {
            let progress = self.reply_progress.load(Relaxed);
            tokio::time::sleep(self.settings().send_timeout).await;
            if self.waiting_replies.load(Relaxed) > 0 && self.reply_progress.load(Relaxed) == progress {
                return;
            }
        }
    }

    /// Whether the client is likely to be still sending.
    pub fn expects_input(&self) -> bool {
        self.partial_head.load(Relaxed) || self.unread_body.load(Relaxed)
    }

    fn is_busy(&self) -> bool {
        self.requests_begun.load(Relaxed) != self.requests_ended.load(Relaxed) || self.write_blocked.load(Relaxed)
    }

    /// What an HTTP/1 connection is waiting for, if that has a time limit.
    pub fn http1_wait(&self) -> Option<Wait> {
        match self.requests_begun.load(Relaxed) {
            _ if self.is_busy() => None,
            0 => Some(Wait::Head(0)),
            served if self.partial_head.load(Relaxed) => Some(Wait::Head(served)),
            _ => self.idle_wait(),
        }
    }

    #[cfg(feature = "http2")]
    pub fn http2_wait(&self) -> Option<Wait> {
        if self.requests_begun.load(Relaxed) == 0 { Some(Wait::Head(0)) } else { self.idle_wait() }
    }

    /// How many requests the connection has served, if closing it now would lose none.
    pub fn idle_after(&self, wait: Option<Wait>) -> Option<usize> {
        let is_mid_head = matches!(wait, Some(Wait::Head(_))) && self.partial_head.load(Relaxed);
        (!is_mid_head && !self.is_busy()).then(|| self.requests_begun.load(Relaxed))
    }

    fn idle_wait(&self) -> Option<Wait> {
        (self.settings().idle_timeout.is_some() && !self.is_busy()).then(|| Wait::Idle(self.traffic.load(Relaxed)))
    }
}

/// Marks a connection as busy, from a request's head to the last byte of its reply.
pub(crate) struct Busy(pub Arc<State>);

impl Busy {
    pub fn begin(state: &Arc<State>) -> Self {
        state.partial_head.store(false, Relaxed);
        state.requests_begun.fetch_add(1, Relaxed);
        state.worker.counters.requests.fetch_add(1, Relaxed);
        Self(state.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.requests_ended.fetch_add(1, Relaxed);
    }
}

/// A running handler's place on its connection. A client cannot free it by resetting the stream.
pub(crate) struct Turn(pub Arc<State>);

// A connection's streams and handlers all run on one thread, so nothing comes between a check and what follows it.
impl Turn {
    pub fn try_take(state: &Arc<State>) -> Option<Self> {
        (state.handlers.load(Relaxed) < MAX_HANDLERS).then(|| {
            state.handlers.fetch_add(1, Relaxed);
            Self(state.clone())
        })
    }

    pub async fn take(state: &Arc<State>) -> Self {
        loop {
            match Self::try_take(state) {
                Some(turn) => return turn,
                None => state.handler_ended.notified().await,
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.0.handlers.fetch_sub(1, Relaxed) == MAX_HANDLERS {
            self.0.handler_ended.notify_waiters();
        }
    }
}

/// A wait on the client. The count of requests or of traffic before it tells it from the next wait of its kind.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wait {
    Head(usize),
    Idle(usize),
}
