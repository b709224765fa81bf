//! Sends commands that leave nothing on their connection to the server that they are for.

use std::slice;

use redis::{Cmd, Pipeline, RedisResult, Value};

use crate::{cluster, command::Limit, links::Links, primary, server::Topology};

#[inline]
pub(crate) fn one(links: &Links, command: &Cmd, limit: Limit) -> RedisResult<Value> {
    // The crate would not wait for the reply to a command that has this flag, and so hide its failure.
    if command.is_no_response() || matches!(links.server.topology, Topology::Cluster(_)) {
        return Ok(each(links, Pipeline::new().add_command(command.clone()), limit)?.remove(0));
    }
    let link = links.get(None, limit)?;
    let reply = link.send(command, limit)?;
    primary::check(&links.server, &link, slice::from_ref(&reply))?;
    Ok(reply)
}

pub(crate) fn each(links: &Links, pipeline: &Pipeline, limit: Limit) -> RedisResult<Vec<Value>> {
    if let Topology::Cluster(slots) = &links.server.topology {
        return cluster::run_each(links, slots, pipeline, limit);
    }
    let link = links.get(None, limit)?;
    let replies = link.send_all(pipeline, limit)?;
    primary::check(&links.server, &link, &replies)?;
    Ok(replies)
}
