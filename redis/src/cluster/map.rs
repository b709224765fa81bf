//! Reads the map of slots from the nodes.

use std::time::Instant;

use may_swoole_runtime::host;
use redis::{RedisResult, cluster_routing::Slot, cmd};

use crate::{
    command::Limit,
    error::{ErrorExt, Failure, config, unsent},
    links::Links,
    slots::Slots,
    url::Address,
};

/// Makes the map newer than the caller's call. Callers that come together share one reading.
pub(crate) fn refresh(links: &Links, slots: &Slots, limit: Limit) -> RedisResult<()> {
    let target = &links.server.target;
    let no_map = || format!("no node of the Redis Cluster at {target} says where the keys are");
    let mut last_read = host::wait_until(slots.refreshing.lock(), limit.deadline)
        .map_err(|error| unsent(error, || Failure::Unreachable.timeout(no_map())))?;
    if last_read.is_some_and(|started| started >= limit.started) {
        return Ok(());
    }
    let mut nodes = slots.nodes_to_ask(&target.addresses).into_iter().peekable();
    loop {
        let (node, started) = (nodes.next().expect("a URL has an address"), Instant::now());
        // A node that hangs must leave time for the others.
        let share = limit.deadline.saturating_duration_since(started) / if nodes.peek().is_some() { 3 } else { 1 };
        match read(links, slots, &node, Limit::from_now(share.min(links.server.command_timeout))) {
            Ok(()) => {
                *last_read = Some(started);
                return Ok(());
            }
            Err(error) if error.failure().is_some() && !error.is_unavailable() => {
                return Err(Failure::Canceled.by_caller("the coroutine was cancelled, and nothing was sent"));
            }
            Err(_) if nodes.peek().is_some() => {}
            Err(error) if error.is_outcome_unknown() => {
                return Err(Failure::Unreachable.error(format_args!("{}: {node} did not answer", no_map())));
            }
            Err(error) if error.failure().is_some() => return Err(error),
            Err(error) => return Err(config(format_args!("{}: {error}", no_map()))),
        }
    }
}

fn read(links: &Links, slots: &Slots, node: &Address, limit: Limit) -> RedisResult<()> {
    let reply = links.get(Some(node), limit)?.send(cmd("CLUSTER").arg("SLOTS"), limit)?;
    slots.replace(reply.extract_error()?, node)
}

pub(super) fn owner(links: &Links, slots: &Slots, slot: Slot, limit: Limit) -> RedisResult<Address> {
    if let Some(owner) = slots.owner(slot) {
        return Ok(owner);
    }
    refresh(links, slots, limit)?;
    slots.owner(slot).ok_or_else(|| Failure::Unreachable.error("no node of the Redis Cluster serves the key's slot"))
}
