//! The links of one worker or of one borrowed connection: one for each server, opened when needed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use may_swoole_runtime::host;
use parking_lot::Mutex;
use redis::RedisResult;
use tokio::{runtime::Handle, sync::SetOnce};

use crate::{
    command::Limit,
    error::{Failure, unsent},
    link::{Link, Sharing},
    server::Server,
    url::Address,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_millis(250);

/// The pause before the next attempt to connect, given the pause before the one that failed.
pub(crate) fn longer(backoff: Duration) -> Duration {
    (backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF)
}

pub(crate) struct Links {
    pub server: Arc<Server>,
    sharing: Sharing,
    /// The event loop that serves them.
    runtime: Handle,
    /// By the address of a Cluster's node, or `None` for the primary.
    attempts: Mutex<Vec<(Option<Address>, Arc<Attempt>)>>,
}

/// One attempt to connect, which all who need the link await. It goes on if they leave.
struct Attempt {
    backoff: Duration,
    outcome: SetOnce<(RedisResult<Arc<Link>>, Instant)>,
}

impl Attempt {
    fn link(&self) -> Option<&Arc<Link>> {
        self.outcome.get()?.0.as_ref().ok()
    }
}

impl Links {
    pub fn new(server: Arc<Server>, sharing: Sharing, runtime: Handle) -> Self {
        Self { server, sharing, runtime, attempts: Mutex::default() }
    }

    /// A usable link to a Cluster's node, or else to the primary. Without one, the caller awaits the next attempt to
    /// connect. So the first command after an outage succeeds, and a loop that retries at once cannot hog its worker.
    #[inline]
    pub fn get(&self, node: Option<&Address>, limit: Limit) -> RedisResult<Arc<Link>> {
        let attempts = self.attempts.lock();
        let link = attempts.iter().find(|(key, _)| key.as_ref() == node).and_then(|(_, last)| last.link().cloned());
        drop(attempts);
        link.filter(|link| link.is_usable()).map_or_else(|| self.await_attempt(node, limit), Ok)
    }

    #[cold]
    fn await_attempt(&self, node: Option<&Address>, limit: Limit) -> RedisResult<Arc<Link>> {
        let attempt = self.next_attempt(node);
        let (outcome, _) = host::wait_until(attempt.outcome.wait(), limit.deadline).map_err(|error| {
            unsent(error, || {
                let (server, waited) = (&self.server.target, limit.started.elapsed());
                Failure::Unreachable.timeout(format_args!("no connection to Redis at {server} in {waited:.0?}"))
            })
        })?;
        outcome.clone()
    }

    fn next_attempt(&self, node: Option<&Address>) -> Arc<Attempt> {
        let mut attempts = self.attempts.lock();
        let last = attempts.iter().find(|(key, _)| key.as_ref() == node).map(|(_, last)| last.clone());
        let (backoff, since) = match last.as_ref().map(|last| (last, last.outcome.get())) {
            Some((last, None)) => return last.clone(),
            Some((last, Some((Ok(link), _)))) if !link.is_retired() => return last.clone(),
            // A link that ends as soon as it is open counts as a failure, so that it is not opened in a tight loop.
            Some((last, Some((_, ended)))) if ended.elapsed() < LONGEST_BACKOFF * 2 => (longer(last.backoff), *ended),
            _ => (Duration::ZERO, Instant::now()),
        };
        let attempt = Arc::new(Attempt { backoff, outcome: SetOnce::new() });
        attempts.retain(|(key, last)| key.as_ref() != node && last.link().is_none_or(|link| !link.is_retired()));
        attempts.push((node.cloned(), attempt.clone()));
        drop(attempts);

        let (server, node, sharing, running) = (self.server.clone(), node.cloned(), self.sharing, attempt.clone());
        self.runtime.spawn(async move {
            if !backoff.is_zero() {
                tokio::time::sleep_until((since + backoff).into()).await;
            }
            let outcome = server.open(node, sharing).await;
            if let Err(error) = &outcome {
                tracing::info!(%error, "could not open a connection");
            }
            match (sharing, &outcome) {
                (Sharing::Private, _) => {}
                (_, Ok(_)) => server.count(|counts| &counts.shared_opened),
                (_, Err(_)) => server.count(|counts| &counts.shared_connect_failures),
            }
            let _ = running.outcome.set((outcome.map(Arc::new), Instant::now()));
        });
        attempt
    }

    /// The links that have been opened and not yet replaced.
    pub fn all(&self) -> Vec<Arc<Link>> {
        self.attempts.lock().iter().filter_map(|(_, last)| last.link().cloned()).collect()
    }
}
