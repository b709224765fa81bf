//! What a command needs of its connection, and how long it may take.

use std::time::{Duration, Instant};

use may_swoole_runtime::host;
use redis::{Arg, Cmd, Parser, Pipeline, RedisResult};

use crate::error::usage;

/// How a command uses its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// None at all, so it can share one.
    None,
    /// It keeps the connection for up to this long.
    Blocks(Duration),
    /// It waits up to this long for the connection's own earlier writes to be replicated.
    AwaitsWrites(Duration),
    Watch,
    Unwatch,
    Multi,
    /// `EXEC` or `DISCARD`.
    EndMulti,
    Select,
    /// It changes the connection in a way that we do not undo.
    Lasting,
}

/// A command's word in capitals. One that is longer than any that we know is empty.
pub(crate) struct Word([u8; 16], usize);

impl Word {
    #[inline]
    pub fn at(command: &Cmd, index: usize) -> Self {
        let word = argument(command, index).filter(|word| word.len() <= 16).unwrap_or_default();
        let mut capitals = [0; 16];
        capitals[..word.len()].copy_from_slice(word);
        capitals.make_ascii_uppercase();
        Self(capitals, word.len())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

pub(crate) fn arguments(command: &Cmd) -> impl ExactSizeIterator<Item = &[u8]> {
    command.args_iter().map(|argument| if let Arg::Simple(bytes) = argument { bytes } else { &[] })
}

pub(crate) fn argument(command: &Cmd, index: usize) -> Option<&[u8]> {
    arguments(command).nth(index)
}

pub(crate) fn number<T: std::str::FromStr>(command: &Cmd, index: usize) -> Option<T> {
    str::from_utf8(argument(command, index)?).ok()?.parse().ok()
}

pub(crate) fn name(command: &Cmd) -> String {
    Word::at(command, 0).bytes().escape_ascii().to_string()
}

/// Refuses the commands that get no reply or several, after which every reply would go to the wrong command.
pub(crate) fn effect(command: &Cmd) -> RedisResult<Effect> {
    let refuse = |why: &str| Err(usage(format_args!("{} {why}", name(command))));
    let Some(last) = command.args_iter().len().checked_sub(1) else { return Err(usage("the command is empty")) };
    Ok(match Word::at(command, 0).bytes() {
        b"BLPOP" | b"BRPOP" | b"BRPOPLPUSH" | b"BLMOVE" | b"BZPOPMIN" | b"BZPOPMAX" => {
            Effect::Blocks(time_at(command, last, 1.0))
        }
        b"BLMPOP" | b"BZMPOP" => Effect::Blocks(time_at(command, 1, 1.0)),
        b"XREAD" | b"XREADGROUP" => {
            stream_option(command, b"BLOCK").map_or(Effect::None, |at| Effect::Blocks(time_at(command, at, 0.001)))
        }
        b"WAIT" | b"WAITAOF" => Effect::AwaitsWrites(time_at(command, last, 0.001)),
        b"WATCH" => Effect::Watch,
        b"UNWATCH" => Effect::Unwatch,
        b"MULTI" => Effect::Multi,
        b"EXEC" | b"DISCARD" => Effect::EndMulti,
        b"SELECT" => Effect::Select,
        b"AUTH" | b"HELLO" | b"RESET" | b"QUIT" | b"READONLY" | b"READWRITE" | b"ASKING" => Effect::Lasting,
        b"CLIENT" => match Word::at(command, 1).bytes() {
            b"REPLY" => return refuse("REPLY is not supported, as each command must get one reply"),
            b"LIST" | b"KILL" | b"PAUSE" | b"UNPAUSE" | b"UNBLOCK" | b"ID" | b"INFO" | b"GETNAME" => Effect::None,
            _ => Effect::Lasting,
        },
        b"SCRIPT" if Word::at(command, 1).bytes() == b"DEBUG" => {
            return refuse("DEBUG is not supported; use redis-cli");
        }
        b"SUBSCRIBE" | b"PSUBSCRIBE" | b"SSUBSCRIBE" | b"UNSUBSCRIBE" | b"PUNSUBSCRIBE" | b"SUNSUBSCRIBE" => {
            return refuse("is not sent as a command; use Redis::subscribe or Redis::psubscribe");
        }
        b"MONITOR" | b"SYNC" | b"PSYNC" | b"REPLCONF" => return refuse("is not supported; use redis-cli"),
        _ => Effect::None,
    })
}

/// Zero means for ever. Redis rejects at once what is not a time.
fn time_at(command: &Cmd, index: usize, unit_in_seconds: f64) -> Duration {
    match number::<f64>(command, index) {
        Some(time) if time >= 0.0 => {
            Duration::try_from_secs_f64(time * unit_in_seconds).ok().filter(|_| time > 0.0).unwrap_or(Duration::MAX)
        }
        _ => Duration::ZERO,
    }
}

/// Where the value of an option of `XREAD` or `XREADGROUP` is. A group, a consumer or a key may be spelt like one.
pub(crate) fn stream_option(command: &Cmd, option: &[u8]) -> Option<usize> {
    let mut index = 1;
    while index < command.args_iter().len() {
        index += match Word::at(command, index).bytes() {
            word if word == option => return Some(index + 1),
            b"STREAMS" => break,
            b"GROUP" => 3,
            _ => 1,
        };
    }
    None
}

/// The crate hands pipelines and the later rounds of a scan to a blocking connection as bytes, but its async
/// connection takes only commands.
pub(crate) fn unpack(mut bytes: &[u8], count: usize) -> RedisResult<Pipeline> {
    let (mut parser, mut pipeline) = (Parser::new(), Pipeline::with_capacity(count));
    for _ in 0..count {
        let arguments: Vec<Vec<u8>> = redis::from_redis_value(parser.parse_value(&mut bytes)?)?;
        let mut command = Cmd::with_capacity(arguments.len(), arguments.iter().map(Vec::len).sum());
        command.arg(arguments);
        pipeline.add_command(command);
    }
    Ok(pipeline)
}

/// The one time limit of a call, which covers connecting, redirections and the reply.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub started: Instant,
    pub deadline: Instant,
}

impl Limit {
    pub fn from_now(duration: Duration) -> Self {
        let started = Instant::now();
        Self { started, deadline: host::later(started, duration) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effect_of(line: &str) -> Option<Effect> {
        effect(Cmd::new().arg(Vec::from_iter(line.split_whitespace()))).ok()
    }

    #[test]
    fn a_blocking_command_is_known_by_its_words_in_any_case() {
        let blocks = |millis| Some(Effect::Blocks(Duration::from_millis(millis)));
        assert_eq!(effect_of("blPop a b 1.5"), blocks(1500));
        assert_eq!(effect_of("BLMPOP 2 1 a LEFT"), blocks(2000));
        assert_eq!(effect_of("BLPOP a soon"), blocks(0));
        assert_eq!(effect_of("BLPOP a 0.0"), Some(Effect::Blocks(Duration::MAX)));
        assert_eq!(effect_of("XREAD COUNT 1 block 250 STREAMS a $"), blocks(250));
        assert_eq!(effect_of("XREADGROUP GROUP streams me BLOCK 5 STREAMS a >"), blocks(5));
        assert_eq!(effect_of("XREADGROUP GROUP block 5 STREAMS block 5"), Some(Effect::None));
        assert_eq!(effect_of("GET blpop"), Some(Effect::None));
    }

    #[test]
    fn commands_without_exactly_one_reply_are_refused() {
        for line in ["", "subscribe a", "MONITOR", "client reply off", "SCRIPT DEBUG yes", "REPLCONF ACK 1"] {
            assert_eq!(effect_of(line), None, "{line}");
        }
    }

    #[test]
    fn any_pipeline_unpacks_to_the_same_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut pipeline = Pipeline::new();
            for _ in 0..random.usize(1..5) {
                pipeline.cmd("X");
                for _ in 0..random.usize(0..4) {
                    let length = random.choice([0, 1, 2, 7, 9000]).unwrap();
                    pipeline.arg(Vec::from_iter((0..length).map(|_| random.choice(*b"\r\n$*1\xff\0").unwrap())));
                }
            }
            let bytes = pipeline.get_packed_pipeline();
            assert_eq!(unpack(&bytes, pipeline.len()).unwrap().get_packed_pipeline(), bytes);
        }
    }
}
