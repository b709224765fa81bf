//! Which nodes a command concerns, and how their replies make one.

use redis::{Cmd, RedisResult, Value, cluster_routing::Slot, from_redis_value};

use super::parts::Part;
use crate::{
    command::{self, Word, argument, arguments, number, stream_option},
    error::usage,
    slots::Slots,
    url::Address,
};

/// A cursor of `SCAN` is the node's own, times this, plus the node's place among the primaries.
const MOST_NODES: u64 = 1024;

pub(super) enum Merge {
    /// The first error, or else the first reply.
    First,
    Sum,
    Concatenate,
    /// Lists of flags, of which each is set if it is set on every node.
    All,
    Scan {
        node: u64,
        is_last: bool,
    },
}

/// A wrong guess, as for a module's command, costs only a redirection.
pub(crate) fn first_key(command: &Cmd) -> Option<&[u8]> {
    let index = match Word::at(command, 0).bytes() {
        b"EVAL" | b"EVALSHA" | b"EVAL_RO" | b"EVALSHA_RO" | b"FCALL" | b"FCALL_RO" | b"BLMPOP" | b"BZMPOP" => 3,
        b"BITOP" | b"MEMORY" | b"OBJECT" | b"XGROUP" | b"XINFO" => 2,
        b"LMPOP" | b"ZMPOP" | b"SINTERCARD" | b"ZDIFF" | b"ZINTER" | b"ZINTERCARD" | b"ZUNION" => 2,
        b"XREAD" | b"XREADGROUP" => stream_option(command, b"STREAMS")?,
        b"SELECT" | b"WAIT" | b"WAITAOF" | b"AUTH" | b"HELLO" | b"CLIENT" => return None,
        _ => 1,
    };
    argument(command, index)
}

pub(super) fn split(
    command: &Cmd,
    slots: &Slots,
    fresh_primaries: impl Fn() -> RedisResult<Vec<Address>>,
) -> RedisResult<(Vec<Part>, Merge)> {
    let everywhere = |merge| {
        let parts = fresh_primaries()?.into_iter().map(|node| Part::at(command.clone(), node));
        Ok((parts.collect(), merge))
    };
    match (Word::at(command, 0).bytes(), Word::at(command, 1).bytes()) {
        (b"MGET", _) => Ok((by_key(command, 1), Merge::Concatenate)),
        (b"DEL" | b"UNLINK" | b"EXISTS" | b"TOUCH", _) => Ok((by_key(command, 1), Merge::Sum)),
        (b"MSET", _) => Ok((by_key(command, 2), Merge::First)),
        (b"KEYS", _) => everywhere(Merge::Concatenate),
        (b"DBSIZE", _) => everywhere(Merge::Sum),
        (b"SCRIPT", b"EXISTS") => everywhere(Merge::All),
        (b"FLUSHALL" | b"FLUSHDB", _) | (b"SCRIPT" | b"FUNCTION", b"LOAD" | b"FLUSH" | b"DELETE" | b"RESTORE") => {
            everywhere(Merge::First)
        }
        (b"SCAN", _) => scan(command, slots, fresh_primaries),
        _ => Ok((vec![Part::by_key(vec![command.clone()], first_key(command))], Merge::First)),
    }
}

/// One command for each key and its values, unless one slot has all the keys.
fn by_key(command: &Cmd, words_per_key: usize) -> Vec<Part> {
    let words = Vec::from_iter(arguments(command));
    let groups = words[1..].chunks_exact(words_per_key);
    let is_one_slot = groups.clone().all(|group| Slot::for_key(group[0]) == Slot::for_key(words[1]));
    if is_one_slot || !groups.remainder().is_empty() {
        return vec![Part::by_key(vec![command.clone()], first_key(command))];
    }
    groups.map(|group| Part::by_key(vec![Cmd::new().arg(words[0]).arg(group).take()], Some(group[0]))).collect()
}

fn scan(
    command: &Cmd,
    slots: &Slots,
    fresh_primaries: impl Fn() -> RedisResult<Vec<Address>>,
) -> RedisResult<(Vec<Part>, Merge)> {
    // A command keeps its cursor private until it is packed.
    let packed = command::unpack(&command.get_packed_command(), 1)?;
    let cursor = packed.cmd_iter().find_map(|command| number::<u64>(command, 1));
    let cursor = cursor.ok_or_else(|| usage("the cursor of SCAN must be a number"))?;
    let primaries = if cursor == 0 { fresh_primaries()? } else { slots.primaries() };
    let node = cursor % MOST_NODES;
    let address =
        primaries.get(node as usize).ok_or_else(|| usage("the cursor of SCAN is for a node that has left"))?;
    let own = redis::cmd("SCAN").arg(cursor / MOST_NODES).arg(Vec::from_iter(arguments(command).skip(2))).take();
    Ok((vec![Part::at(own, address.clone())], Merge::Scan { node, is_last: node as usize + 1 == primaries.len() }))
}

impl Merge {
    pub fn apply(self, mut replies: Vec<Value>) -> RedisResult<Value> {
        if let Some(failed) = replies.iter().position(|reply| matches!(reply, Value::ServerError(_))) {
            return Ok(replies.swap_remove(failed));
        }
        Ok(match self {
            Self::First => replies.into_iter().next().unwrap_or(Value::Nil),
            Self::Sum => Value::Int(from_redis_value::<Vec<i64>>(Value::Array(replies))?.into_iter().sum()),
            Self::Concatenate => Value::Array(
                from_redis_value::<Vec<Vec<Value>>>(Value::Array(replies))?.into_iter().flatten().collect(),
            ),
            Self::All => {
                let lists = from_redis_value::<Vec<Vec<i64>>>(Value::Array(replies))?.into_iter();
                let flags = lists.reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| a.min(b)).collect());
                Value::Array(flags.into_iter().flatten().map(Value::Int).collect())
            }
            Self::Scan { node, is_last } => {
                let ((cursor, keys),): ((u64, Value),) = from_redis_value(Value::Array(replies))?;
                let next = match cursor {
                    0 if is_last => Some(0),
                    0 => Some(node + 1),
                    _ => cursor.checked_mul(MOST_NODES).map(|cursor| cursor + node),
                };
                let next = next.ok_or((redis::ErrorKind::Client, "a node's SCAN cursor is too large for a Cluster"))?;
                Value::Array(vec![Value::BulkString(next.to_string().into()), keys])
            }
        })
    }
}
