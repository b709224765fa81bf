//! Subscriptions that outlast their connections.

use std::{
    collections::VecDeque,
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::StreamExt;
use may_swoole_runtime::{
    self as co,
    host::{self, Throttle},
};
use parking_lot::Mutex;
use redis::{
    Msg, ProtocolVersion, RedisResult, Value,
    aio::{PubSub, PubSubSink, PubSubStream},
};
use tokio::{
    sync::{Notify, oneshot},
    task::coop,
    time::{sleep, timeout},
};

use crate::{
    error::{Failure, unsent, usage},
    links::longer,
    server::{End, Server, Topology},
    transport,
    url::Address,
};

/// As much as Redis itself keeps for a subscriber by default.
const MOST_UNREAD_BYTES: usize = 32 << 20;
/// What a message takes in memory beside its channel and payload.
const MESSAGE_OVERHEAD: usize = 256;

/// What a [`Subscription`] yields.
#[derive(Clone, Debug)]
pub enum Event {
    /// A message that somebody published.
    Message(Msg),
    /// Messages may be missing here, because the connection was lost or 32 MiB of them were left unread. The
    /// subscription is live again, so this is the moment to reload whatever they would have changed.
    Gap,
}

/// The messages of some channels, from [`Redis::subscribe`](crate::Redis::subscribe). It has a connection of its own,
/// and subscribes again whenever that is lost. Dropping it unsubscribes.
///
/// `next` suspends until there is an event. It returns `None` only if the coroutine is cancelled or its `co::timeout`
/// runs out, and no event is lost by that.
pub struct Subscription {
    inbox: Arc<Inbox>,
    /// Dropping it ends the task that fills the inbox.
    _lifeline: oneshot::Sender<()>,
}

pub(crate) enum Topics {
    Channels(Vec<Vec<u8>>),
    Patterns(Vec<Vec<u8>>),
}

impl Subscription {
    pub(crate) fn start(server: Arc<Server>, topics: Topics) -> RedisResult<Self> {
        let (Topics::Channels(names) | Topics::Patterns(names)) = &topics;
        if names.is_empty() {
            return Err(usage("a subscription needs a channel"));
        }
        let inbox = Arc::new(Inbox::default());
        let ((lifeline, dropped), (report, reported)) = (oneshot::channel(), oneshot::channel());
        let listener = Listener { server, topics, inbox: inbox.clone(), log: Throttle::new() };
        // On the background worker, it depends on no worker of the subscriber's.
        host::background(|| {
            host::spawn_task(async move {
                tokio::select! { _ = dropped => {}, () = listener.run(report) => {} }
            });
        });
        let timed_out = || Failure::Canceled.timeout("the coroutine ran out of time while it subscribed");
        co::wait(reported).map_err(|error| unsent(error, timed_out))?.map_err(usage)??;
        Ok(Self { inbox, _lifeline: lifeline })
    }

    /// Like `next`, but returns `None` after `timeout` too.
    pub fn next_timeout(&mut self, timeout: Duration) -> Option<Event> {
        // A flood of messages must not keep a cancel or a time limit from being seen.
        let event =
            host::check_interrupt().and_then(|()| co::wait_timeout(coop::cooperative(self.inbox.pop()), timeout));
        if let Err(error) = &event
            && error.kind() == co::ErrorKind::Misuse
        {
            host::warn(format_args!("a Redis subscription cannot be read here: {error}"));
        }
        event.ok()
    }
}

impl Iterator for Subscription {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.next_timeout(Duration::MAX)
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}

#[derive(Default)]
struct Inbox {
    unread: Mutex<Unread>,
    filled: Notify,
}

#[derive(Default)]
struct Unread {
    events: VecDeque<(Event, usize)>,
    bytes: usize,
}

impl Inbox {
    /// Puts a gap in place of a message that has no room. Returns whether it added a gap.
    fn push(&self, event: Event) -> bool {
        let mut unread = self.unread.lock();
        let size = match &event {
            Event::Message(message) => {
                MESSAGE_OVERHEAD + message.get_channel_name().len() + message.get_payload_bytes().len()
            }
            Event::Gap => 0,
        };
        let fits = unread.bytes == 0 || unread.bytes + size <= MOST_UNREAD_BYTES;
        let (event, size) = if fits { (event, size) } else { (Event::Gap, 0) };
        let is_gap = matches!(event, Event::Gap);
        if is_gap && matches!(unread.events.back(), Some((Event::Gap, _))) {
            return false;
        }
        unread.events.push_back((event, size));
        unread.bytes += size;
        self.filled.notify_one();
        is_gap
    }

    fn try_pop(&self) -> Option<Event> {
        let mut unread = self.unread.lock();
        let (event, size) = unread.events.pop_front()?;
        unread.bytes -= size;
        Some(event)
    }

    async fn pop(&self) -> Event {
        loop {
            match self.try_pop() {
                Some(event) => return event,
                None => self.filled.notified().await,
            }
        }
    }
}

struct Listener {
    server: Arc<Server>,
    topics: Topics,
    inbox: Arc<Inbox>,
    log: Throttle,
}

impl Listener {
    async fn run(self, report: oneshot::Sender<RedisResult<()>>) {
        let mut subscribed = match self.subscribe().await {
            Ok(subscribed) => subscribed,
            Err(error) => return drop(report.send(Err(error))),
        };
        let _ = report.send(Ok(()));
        let mut backoff = Duration::ZERO;
        loop {
            let (started, (connection, end)) = (Instant::now(), subscribed);
            let (sink, stream) = connection.split();
            tokio::select! { () = self.receive(stream) => {}, () = self.ping(sink) => {}, () = end => {} }
            if started.elapsed() > Duration::from_secs(1) {
                backoff = Duration::ZERO;
            }
            subscribed = loop {
                sleep(backoff).await;
                backoff = longer(backoff);
                match self.subscribe().await {
                    Ok(subscribed) => break subscribed,
                    Err(error) => self.log.warn(format_args!("a Redis subscription is interrupted: {error}")),
                }
            };
            self.deliver(Event::Gap);
        }
    }

    async fn subscribe(&self) -> RedisResult<(PubSub, End)> {
        let server = &self.server;
        if let Topology::Cluster(slots) = &server.topology {
            // Every node gets every message.
            let mut result = Err(usage("the Cluster has no node"));
            for node in slots.nodes_to_ask(&server.target.addresses) {
                result = self.subscribe_at(&node).await;
                if result.is_ok() {
                    break;
                }
            }
            return Ok((result?, Box::pin(std::future::pending())));
        }
        let (address, end) = server.locate().await?;
        Ok((self.subscribe_at(&address).await?, end))
    }

    async fn subscribe_at(&self, address: &Address) -> RedisResult<PubSub> {
        let (dialer, login) = (&self.server.dialer, self.server.login().clone().set_protocol(ProtocolVersion::RESP2));
        let subscribing = async {
            let (stream, _) = transport::connect(address, dialer.tls.as_ref()).await?;
            let mut connection = PubSub::new(&login, stream).await?;
            match &self.topics {
                Topics::Channels(channels) => connection.subscribe(channels).await?,
                Topics::Patterns(patterns) => connection.psubscribe(patterns).await?,
            }
            Ok(connection)
        };
        dialer.within_timeout(address, subscribing).await
    }

    /// The crate's queue has no bound, so it is emptied whole each time that its reader has run.
    async fn receive(&self, mut stream: PubSubStream) {
        while let Some(message) = coop::unconstrained(stream.next()).await {
            self.deliver(Event::Message(message));
        }
    }

    /// Returns once the server has failed to answer. An account that may not `PING` still gets an answer.
    async fn ping(&self, mut sink: PubSubSink) {
        let patience = self.server.command_timeout;
        loop {
            sleep(patience).await;
            if timeout(patience, sink.ping::<Value>()).await.is_err() {
                return;
            }
        }
    }

    fn deliver(&self, event: Event) {
        if self.inbox.push(event) {
            self.server.count(|counts| &counts.subscription_gaps);
            self.log.warn(format_args!("a subscription to Redis at {} may have missed messages", self.server.target));
        }
    }
}
