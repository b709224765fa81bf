//! A lock among processes: a key with a lifetime, whose value only its owner knows.

use std::{
    fmt,
    time::{Duration, Instant},
};

use may_swoole_runtime::{self as co, host};
use redis::{RedisResult, cmd};

use super::Redis;
use crate::error::{ErrorExt, Failure, unsent, usage};

const RELEASE: &str = "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0";
const EXTEND: &str =
    "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('pexpire', KEYS[1], ARGV[2]) end return 0";
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// A lock from [`Redis::lock`] or [`Redis::try_lock`]. It is held until it is released or its lifetime ends.
///
/// Dropping it releases it in the background and never suspends.
#[must_use = "dropping a lock releases it"]
pub struct Lock {
    redis: Redis,
    key: Vec<u8>,
    token: u128,
    /// Whether Redis may still have our token under the key.
    may_be_held: bool,
}

impl Redis {
    /// Takes the lock called `key` for at most `lifetime`, or returns `None` if somebody has it. Suspends for one reply.
    ///
    /// # Errors
    /// A lifetime of zero, or the failure of the command. If that may have taken the lock, it is released.
    pub fn try_lock(&self, key: impl AsRef<[u8]>, lifetime: Duration) -> RedisResult<Option<Lock>> {
        let (key, lifetime) = (key.as_ref().to_vec(), millis(lifetime)?);
        // So that a lock is free for this process as soon as it has been dropped.
        let dropped = self.0.dropped_locks.lock().get(&key).copied();
        if let Some(token) = dropped {
            self.release(&key, token)?;
        }
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(usage)?;
        let mut lock = Lock { redis: self.clone(), key, token: u128::from_le_bytes(token), may_be_held: true };
        let taken = cmd("SET").arg(&lock.key).arg(lock.token).arg("NX").arg("PX").arg(lifetime).query(&mut &*self);
        lock.may_be_held = taken.as_ref().map_or_else(ErrorExt::is_outcome_unknown, |&is_taken| is_taken);
        Ok(taken?.then_some(lock))
    }

    /// Like [`Self::try_lock`], but keeps trying for up to `wait`. Waiters are served in no particular order.
    ///
    /// # Errors
    /// As for `try_lock`, and [`Failure::Canceled`].
    pub fn lock(&self, key: impl AsRef<[u8]>, lifetime: Duration, wait: Duration) -> RedisResult<Option<Lock>> {
        let (deadline, mut pause) = (host::later(Instant::now(), wait), FIRST_PAUSE);
        loop {
            let lock = self.try_lock(&key, lifetime)?;
            let left = deadline.saturating_duration_since(Instant::now());
            if lock.is_some() || left.is_zero() {
                return Ok(lock);
            }
            co::sleep(left.min(pause.mul_f64(0.5 + fastrand::f64() / 2.0))).map_err(|error| {
                unsent(error, || Failure::Canceled.timeout("the coroutine ran out of time, waiting for a lock"))
            })?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn release(&self, key: &[u8], token: u128) -> RedisResult<bool> {
        cmd("EVAL").arg(RELEASE).arg(1).arg(key).arg(token).query(&mut &*self)
    }
}

impl Lock {
    /// Releases the lock, and returns whether it was still ours. If not, somebody else may have had it meanwhile, and
    /// theirs is left alone. Suspends.
    ///
    /// # Errors
    /// The failure of the command. The lock is then dropped.
    pub fn release(mut self) -> RedisResult<bool> {
        let was_ours = self.redis.release(&self.key, self.token)?;
        self.may_be_held = false;
        Ok(was_ours)
    }

    /// Makes the lock last for `lifetime` from now, and returns whether it was still ours. Suspends.
    ///
    /// # Errors
    /// A lifetime of zero, or the failure of the command.
    pub fn extend(&self, lifetime: Duration) -> RedisResult<bool> {
        cmd("EVAL").arg(EXTEND).arg(1).arg(&self.key).arg(self.token).arg(millis(lifetime)?).query(&mut &self.redis)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if !self.may_be_held {
            return;
        }
        let (redis, key, token) = (self.redis.clone(), std::mem::take(&mut self.key), self.token);
        redis.0.dropped_locks.lock().insert(key.clone(), token);
        host::background(move || {
            if let Err(error) = redis.release(&key, token) {
                host::warn(format_args!("the lock `{}` stays until its lifetime ends: {error}", key.escape_ascii()));
            }
            let mut dropped = redis.0.dropped_locks.lock();
            if dropped.get(&key) == Some(&token) {
                dropped.remove(&key);
            }
        });
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lock({})", self.key.escape_ascii())
    }
}

/// Rounded up, and cut to what Redis can add to its clock.
fn millis(lifetime: Duration) -> RedisResult<u64> {
    match lifetime.as_nanos().div_ceil(1_000_000) {
        0 => Err(usage("the lifetime of a lock must be greater than zero")),
        millis => Ok(millis.min(1 << 52) as u64),
    }
}
