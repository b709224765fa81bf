//! The shared links: one set for each event loop, so that a command never changes threads.

use std::sync::Arc;

use may_swoole_runtime::{self as co, host};
use parking_lot::RwLock;
use redis::RedisResult;
use tokio::runtime::Handle;

use crate::{
    error::{Failure, usage},
    link::{Link, Sharing},
    links::Links,
    server::Server,
};

type ByEventLoop = Vec<(u64, Arc<Links>)>;

pub(crate) struct Shared {
    server: Arc<Server>,
    sharing: Sharing,
    /// `None` once the handle is closed.
    links: RwLock<Option<ByEventLoop>>,
}

impl Shared {
    pub fn new(server: Arc<Server>, sharing: Sharing) -> Self {
        Self { server, sharing, links: RwLock::new(Some(Vec::new())) }
    }

    /// The links of the event loop that serves the caller.
    #[inline]
    pub fn current(&self) -> RedisResult<Arc<Links>> {
        let event_loop = host::loop_id();
        let known = self.links.read().as_ref().and_then(|all| find(all, event_loop));
        known.map_or_else(|| self.add(event_loop), Ok)
    }

    #[cold]
    fn add(&self, event_loop: u64) -> RedisResult<Arc<Links>> {
        let runtime = co::wait(async { Handle::current() }).map_err(usage)?;
        let mut all = self.links.write();
        let all = all.as_mut().ok_or_else(|| Failure::Closed.error("the Redis handle is closed"))?;
        Ok(find(all, event_loop).unwrap_or_else(|| {
            // Event loops end without notice, and their links with them.
            all.retain(|(_, links)| Arc::strong_count(links) > 1 || links.all().iter().any(|link| !link.is_retired()));
            all.push_mut((event_loop, Arc::new(Links::new(self.server.clone(), self.sharing, runtime)))).1.clone()
        }))
    }

    pub fn open_links(&self) -> Vec<Arc<Link>> {
        let all = self.links.read();
        all.iter().flatten().flat_map(|(_, links)| links.all()).filter(|link| !link.is_retired()).collect()
    }

    pub fn close(&self) {
        *self.links.write() = None;
    }
}

fn find(all: &ByEventLoop, event_loop: u64) -> Option<Arc<Links>> {
    all.iter().find(|(id, _)| *id == event_loop).map(|(_, links)| links.clone())
}
