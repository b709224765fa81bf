//! Which node of a Cluster serves which keys.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock};
use redis::{RedisResult, Value, cluster_routing::Slot, from_redis_value, from_redis_value_ref};

use crate::url::Address;

/// A map in doubt is read again this often at most. Redirections keep commands right meanwhile.
const REFRESH_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Slots {
    owners: RwLock<HashMap<Slot, Address>>,
    /// In the order of their first slots.
    primaries: RwLock<Vec<Address>>,
    is_in_doubt: AtomicBool,
    next_refresh: Mutex<Option<Instant>>,
    /// Held while the map is read. It has the start of the last reading that succeeded.
    pub refreshing: tokio::sync::Mutex<Option<Instant>>,
}

impl Slots {
    pub fn owner(&self, slot: Slot) -> Option<Address> {
        self.owners.read().get(&slot).cloned()
    }

    pub fn primaries(&self) -> Vec<Address> {
        self.primaries.read().clone()
    }

    /// The primaries in random order, and then the other `seeds`.
    pub fn nodes_to_ask(&self, seeds: &[Address]) -> Vec<Address> {
        let mut nodes = self.primaries();
        let mut others = Vec::from_iter(seeds.iter().filter(|seed| !nodes.contains(seed)).cloned());
        fastrand::shuffle(&mut nodes);
        fastrand::shuffle(&mut others);
        nodes.append(&mut others);
        nodes
    }

    pub fn note_move(&self, slot: Slot, owner: Address) {
        self.owners.write().insert(slot, owner);
        self.doubt();
    }

    pub fn doubt(&self) {
        self.is_in_doubt.store(true, Relaxed);
    }

    /// Whether the caller should read the map again. Of several who ask at once, one is told so.
    pub fn claim_refresh(&self, now: Instant) -> bool {
        if !self.is_in_doubt.load(Relaxed) {
            return false;
        }
        let mut next = self.next_refresh.lock();
        let is_due = next.is_none_or(|next| now >= next);
        if is_due {
            *next = Some(now + REFRESH_INTERVAL);
        }
        is_due
    }

    /// Takes the reply to `CLUSTER SLOTS`.
    pub fn replace(&self, reply: Value, asked: &Address) -> RedisResult<()> {
        let mut ranges = Vec::new();
        for range in from_redis_value::<Vec<Vec<Value>>>(reply)? {
            if let [first, last, Value::Array(primary), ..] = &range[..]
                && let [host, port, ..] = &primary[..]
            {
                let host: Option<String> = from_redis_value_ref(host)?;
                let owner = announced(host.as_deref().unwrap_or_default(), from_redis_value_ref(port)?, asked);
                ranges.push((from_redis_value_ref::<u16>(first)?, from_redis_value_ref::<u16>(last)?, owner));
            }
        }
        ranges.sort_by_key(|(first, ..)| *first);
        let (mut owners, mut primaries) = (HashMap::new(), Vec::new());
        for (first, last, owner) in ranges {
            owners.extend((first..=last).filter_map(Slot::new).map(|slot| (slot, owner.clone())));
            if !primaries.contains(&owner) {
                primaries.push(owner);
            }
        }
        (*self.owners.write(), *self.primaries.write()) = (owners, primaries);
        self.is_in_doubt.store(false, Relaxed);
        Ok(())
    }
}

/// An address that the node at `by` has given. With no host, it means the host by which that node was reached.
pub(crate) fn announced(host: &str, port: u16, by: &Address) -> Address {
    match (host, by) {
        ("" | "?", Address::Tcp(host, _)) => Address::Tcp(host.clone(), port),
        _ => Address::Tcp(host.trim_matches(['[', ']']).into(), port),
    }
}
