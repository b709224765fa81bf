//! Everything that talks to Redis.

use std::sync::OnceLock;

use may_swoole::http::{BoxError, Error};
use may_swoole::pool;
use may_swoole::redis::{Commands, Redis, RedisResult, Stats};

use crate::users;

const LIFETIME_SECONDS: u64 = 600;

static REDIS: OnceLock<Redis> = OnceLock::new();

pub fn connect(url: &str) -> RedisResult<()> {
    Redis::connect(url).map(|redis| _ = REDIS.set(redis))
}

pub fn stats() -> Option<Stats> {
    REDIS.get().map(Redis::stats)
}

/// The user's JSON, which comes from the database only if Redis does not have it.
pub fn user(id: i64) -> Result<Vec<u8>, BoxError> {
    let no_redis = || Error::with_status(503, "there is no Redis: start the demo with --redis-url");
    let (mut redis, key) = (REDIS.get().ok_or_else(no_redis)?, format!("user:{id}"));
    if let Some(json) = redis.get(&key)? {
        return Ok(json);
    }
    let json = Vec::from(pool::json_encode(&users::find(id)?.ok_or_else(users::no_such_user)?)?);
    redis.set_ex::<_, _, ()>(&key, &json, LIFETIME_SECONDS)?;
    Ok(json)
}
