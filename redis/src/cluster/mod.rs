//! Commands in a Cluster.
//!
//! The crate's Cluster client sends a command again when its connection is lost, and a whole pipeline again when one
//! of its commands is redirected. So this takes only the crate's hash of a key and its reading of a redirection, and
//! sends again nothing but what a node has refused to run.

mod map;
mod parts;
mod plan;

pub(crate) use map::refresh;
pub(crate) use parts::{Part, Refusal, several_slots};
pub(crate) use plan::first_key;
use redis::{Pipeline, RedisResult, Value};

use crate::{command::Limit, links::Links, slots::Slots};

/// Sends each command to where its keys are, and returns one reply for each.
pub(crate) fn run_each(links: &Links, slots: &Slots, pipeline: &Pipeline, limit: Limit) -> RedisResult<Vec<Value>> {
    let (mut parts, mut merges) = (Vec::new(), Vec::new());
    let primaries = || refresh(links, slots, limit).map(|()| slots.primaries());
    for command in pipeline.cmd_iter() {
        let (own, merge) = plan::split(command, slots, primaries)?;
        merges.push((own.len(), merge));
        parts.extend(own);
    }
    parts::run(links, slots, &mut parts, limit)?;
    let mut replies = parts.into_iter().flat_map(|part| part.replies);
    merges.into_iter().map(|(count, merge)| merge.apply(replies.by_ref().take(count).collect())).collect()
}

/// Sends all the commands to the node of the first key, as a transaction needs.
pub(crate) fn run_together(links: &Links, slots: &Slots, pipeline: &Pipeline, limit: Limit) -> RedisResult<Part> {
    let mut parts = [Part::by_key(pipeline.cmd_iter().cloned().collect(), pipeline.cmd_iter().find_map(first_key))];
    parts::run(links, slots, &mut parts, limit)?;
    let [part] = parts;
    Ok(part)
}
