//! What a reply says about the server that was taken for the primary.

use std::time::Duration;

use redis::{RedisResult, Value};

use crate::{
    error::{Failure, config},
    link::Link,
    server::{Server, Topology},
};

/// A link to a replica is replaced only this often, in case the URL names the replica on purpose.
const REPLICA_PATIENCE: Duration = Duration::from_secs(1);

/// Moves on from a server that has become a replica, since the sentinels or its DNS name now lead to another one.
#[inline]
pub(crate) fn check(server: &Server, link: &Link, replies: &[Value]) -> RedisResult<()> {
    let is_lone = replies.len() == 1;
    for reply in replies {
        let Value::ServerError(error) = reply else { continue };
        match (error.code(), &server.topology) {
            ("READONLY", Topology::Sentinel(_)) => {
                link.retire();
                if is_lone {
                    let demoted = format_args!("Redis at {} is no longer the primary", link.address);
                    return Err(Failure::Unreachable.caused_by(demoted, error.clone()));
                }
            }
            ("READONLY", _) if link.opened.elapsed() >= REPLICA_PATIENCE => link.retire(),
            ("MOVED", Topology::Single) if is_lone => {
                let address = &link.address;
                return Err(config(format_args!("{address} is a node of a Cluster; use `redis+cluster://{address}`")));
            }
            _ => {}
        }
    }
    Ok(())
}
