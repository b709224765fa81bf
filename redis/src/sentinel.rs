//! Asks the sentinels where the primary is.
//!
//! The crate's own client for this has fixed time limits and its own sockets, and does not notice a failover while the
//! old primary still answers.

use std::{
    future::pending,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use redis::{RedisConnectionInfo, RedisError, RedisResult, cmd};
use tokio::sync::watch;

use crate::{
    dialer::Dialer,
    error::{ErrorExt, Failure, config},
    link::{Link, Sharing},
    url::{Address, Target},
};

pub(crate) struct Sentinels {
    name: String,
    addresses: Vec<Address>,
    login: RedisConnectionInfo,
    /// Everyone asks this one until it fails, so that two that disagree cannot send us back and forth.
    preferred: AtomicUsize,
    primary: watch::Sender<Option<Address>>,
}

impl Sentinels {
    pub fn new(name: &str, target: &Target) -> Self {
        Self {
            name: name.into(),
            addresses: target.addresses.clone(),
            login: target.sentinel_login.clone(),
            preferred: 0.into(),
            primary: watch::Sender::new(None),
        }
    }

    /// The primary's address, and a future that is ready once another server has taken its place.
    pub async fn primary(&self, dialer: &Dialer) -> RedisResult<(Address, impl Future<Output = ()> + use<>)> {
        let mut changes = self.primary.subscribe();
        let address = self.ask(dialer, &mut None).await?;
        let ours = Some(address.clone());
        Ok((address, async move { while changes.changed().await.is_ok() && *changes.borrow() == ours {} }))
    }

    /// Looks for a failover, over a link that the caller keeps for the next time.
    pub async fn check(&self, dialer: &Dialer, kept: &mut Option<Link>) -> RedisResult<()> {
        let address = Some(self.ask(dialer, kept).await?);
        if *self.primary.borrow() != address {
            tracing::info!(name = self.name, ?address, "the sentinels name a primary");
            self.primary.send_replace(address);
        }
        Ok(())
    }

    async fn ask(&self, dialer: &Dialer, kept: &mut Option<Link>) -> RedisResult<Address> {
        let (first, count) = (self.preferred.load(Relaxed), self.addresses.len());
        let mut result = self.ask_one(&self.addresses[first], dialer, kept).await;
        for index in (1..count).map(|step| (first + step) % count) {
            if result.is_ok() {
                break;
            }
            // Set before it has answered, since the caller's time may run out on the ones that hang.
            self.preferred.store(index, Relaxed);
            result = self.ask_one(&self.addresses[index], dialer, kept).await;
        }
        result
    }

    async fn ask_one(&self, sentinel: &Address, dialer: &Dialer, kept: &mut Option<Link>) -> RedisResult<Address> {
        let share = dialer.timeout / self.addresses.len().min(3) as u32;
        let asking = dialer.within_timeout(sentinel, async {
            let link = match kept.take().filter(|link| link.address == *sentinel && link.is_usable()) {
                Some(link) => link,
                None => dialer.link(sentinel, &self.login, Sharing::Private, pending()).await.map_err(explain_login)?,
            };
            let reply = link.query(cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(&self.name)).await?;
            *kept = Some(link);
            Ok(reply)
        });
        let reply: Option<(String, u16)> = tokio::time::timeout(share, asking).await.map_err(|_| {
            Failure::Unreachable.timeout(format_args!("no answer from the sentinel at {sentinel} in {share:?}"))
        })??;
        let unknown = || config(format_args!("the sentinel at {sentinel} knows no primary called `{}`", self.name));
        reply.map(|(host, port)| Address::Tcp(host.into(), port)).ok_or_else(unknown)
    }
}

fn explain_login(error: RedisError) -> RedisError {
    match error.failure() {
        Some(Failure::Refused) => {
            Failure::Refused.caused_by("a sentinel takes its login from `sentinel_user` and `sentinel_password`", error)
        }
        _ => error,
    }
}
