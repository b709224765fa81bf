//! The lock.

use std::time::Duration;

use may_swoole::{
    co,
    redis::{ErrorExt, TypedCommands},
};
use may_swoole_testdb::{Fault, Relay, TestRedis};

use crate::support::{LONG, SHORT, patient, start, until};

#[test]
fn a_lock_excludes_everyone_else() {
    let (_server, redis) = start();
    let add_one = |_| {
        let lock = redis.lock("lock", LONG, LONG).unwrap().unwrap();
        let count = redis.clone().get_int("n").unwrap().unwrap_or(0);
        redis.clone().set("n", count + 1).unwrap();
        assert_eq!(lock.release(), Ok(true));
    };
    co::run(|| co::map(0..10, add_one)).unwrap().unwrap();
    assert_eq!(redis.clone().get_int("n"), Ok(Some(10)));
}

#[test]
fn only_its_owner_releases_or_extends_a_lock() {
    let (server, redis) = start();
    let expired = redis.try_lock("lock", Duration::from_micros(1)).unwrap().unwrap();
    let held = redis.lock("lock", LONG, LONG).unwrap().unwrap();
    assert_eq!(expired.extend(LONG * 10), Ok(false));
    assert_eq!(expired.release(), Ok(false));
    assert!((1..=60).contains(&server.run::<i64>("TTL lock")));
    assert!(redis.lock("lock", LONG, SHORT).unwrap().is_none());
    assert_eq!(held.extend(LONG * 10), Ok(true));
    assert!(server.run::<i64>("TTL lock") > 60);
    assert!(redis.try_lock("other", Duration::ZERO).unwrap_err().to_string().contains("greater than zero"));
}

#[test]
fn a_dropped_lock_is_free_at_once_here_and_soon_elsewhere() {
    let (server, redis) = start();
    for _ in 0..50 {
        assert!(redis.try_lock("lock", Duration::MAX).unwrap().is_some());
    }
    until(|| !server.run::<bool>("EXISTS lock"));
}

#[test]
fn a_lock_whose_reply_was_lost_is_released() {
    let server = TestRedis::start();
    let relay = Relay::to(server.port());
    let redis = patient(relay.url(&server.url())).build().unwrap();
    relay.inject(Fault::drop_reply("NX"));
    assert!(redis.try_lock("lock", LONG * 10).unwrap_err().is_outcome_unknown());
    until(|| !server.run::<bool>("EXISTS lock"));
}
