//! The Redis behind a URL: one server, the primary that sentinels name, or a Cluster.

use std::{
    future::pending,
    pin::Pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use may_swoole_runtime::{
    self as co,
    host::{self, Throttle},
};
use redis::{RedisConnectionInfo, RedisResult, Role, cmd};

use crate::{
    dialer::Dialer,
    error::{Failure, config},
    link::{Link, Sharing},
    sentinel::Sentinels,
    slots::Slots,
    transport::Tls,
    url::{Address, Mode, Target},
};

/// An old primary takes writes for seconds after a failover, and loses them. This bounds how long we send it any.
const SENTINEL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) enum Topology {
    Single,
    Sentinel(Sentinels),
    Cluster(Slots),
}

/// Ready when a connection should end although its server still answers.
pub(crate) type End = Pin<Box<dyn Future<Output = ()> + Send>>;

pub(crate) struct Server {
    pub target: Target,
    pub topology: Topology,
    pub dialer: Dialer,
    pub command_timeout: Duration,
    pub counts: Counts,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub shared_opened: AtomicU64,
    pub shared_connect_failures: AtomicU64,
    pub redirections: AtomicU64,
    pub subscription_gaps: AtomicU64,
}

impl Server {
    pub fn new(target: Target, connect_timeout: Duration, command_timeout: Duration) -> RedisResult<Arc<Self>> {
        let tls = target.tls.as_ref().map(Tls::new).transpose().map_err(config)?;
        let topology = match &target.mode {
            Mode::Single => Topology::Single,
            Mode::Sentinel(name) => Topology::Sentinel(Sentinels::new(name, &target)),
            Mode::Cluster => Topology::Cluster(Slots::default()),
        };
        let dialer = Dialer { tls, timeout: connect_timeout };
        let server = Arc::new(Self { target, topology, dialer, command_timeout, counts: Counts::default() });
        if let Topology::Sentinel(_) = server.topology {
            let server = Arc::downgrade(&server);
            host::background(move || _ = co::wait(watch_sentinels(server)));
        }
        Ok(server)
    }

    pub fn login(&self) -> &RedisConnectionInfo {
        &self.target.login
    }

    /// Where the primary is now.
    pub async fn locate(&self) -> RedisResult<(Address, End)> {
        Ok(match &self.topology {
            Topology::Sentinel(sentinels) => {
                let (address, replaced) = sentinels.primary(&self.dialer).await?;
                (address, Box::pin(replaced))
            }
            _ => (self.target.addresses[0].clone(), Box::pin(pending())),
        })
    }

    /// Opens a link to a node of the Cluster, or else to the primary.
    pub async fn open(&self, node: Option<Address>, sharing: Sharing) -> RedisResult<Link> {
        let (address, end): (_, End) = match node {
            Some(node) => (node, Box::pin(pending())),
            None => self.locate().await?,
        };
        let link = self.dialer.link(&address, self.login(), sharing, end).await?;
        if let Topology::Sentinel(_) = self.topology {
            // An account may lack the right to ask. Then the first write tells.
            let role = self.dialer.within_timeout(&address, async { Ok(link.query(&cmd("ROLE")).await) }).await?;
            if let Ok(Role::Replica { .. }) = role {
                return Err(Failure::Unreachable.error(format_args!("Redis at {address} is no longer the primary")));
            }
        }
        Ok(link)
    }

    pub fn count(&self, counter: fn(&Counts) -> &AtomicU64) {
        counter(&self.counts).fetch_add(1, Relaxed);
    }
}

async fn watch_sentinels(server: Weak<Server>) {
    let (mut link, log) = (None, Throttle::new());
    while let Some(server) = server.upgrade()
        && let Topology::Sentinel(sentinels) = &server.topology
    {
        if let Err(error) = sentinels.check(&server.dialer, &mut link).await {
            log.warn(format_args!("no sentinel says where the Redis primary is: {error}"));
        }
        tokio::time::sleep(SENTINEL_INTERVAL).await;
    }
}
