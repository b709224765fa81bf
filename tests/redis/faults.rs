//! Lost connections, late replies and restarts.

use std::time::Instant;

use may_swoole::{
    co,
    redis::{ErrorExt, Failure, Redis, RedisResult, Script, TypedCommands, pipe},
};
use may_swoole_testdb::{Fault, Relay, TestRedis};

use crate::support::{LONG, Load, SHORT, assert_counted_once, patient, start, until};

/// Each client has one of the ways to send a command.
pub fn raise(mut redis: &Redis, client: usize, key: &str) -> RedisResult<isize> {
    match client % 4 {
        0 => redis.incr(key, 1),
        1 => pipe().incr(key, 1).get("other").ignore().query(&mut redis).map(|(count,)| count),
        2 => pipe().atomic().incr(key, 1).query(&mut redis).map(|(count,)| count),
        _ => Script::new("return redis.call('incr', KEYS[1])").key(key).invoke(&mut redis),
    }
}

#[test]
fn the_handle_recovers_from_restarts_under_load() {
    let (server, redis) = start();
    let tallies = Load::run(
        |client, key| raise(&redis, client, key),
        |load| {
            for _ in 0..3 {
                let failures = redis.stats().shared_connect_failures;
                server.kill();
                until(|| redis.stats().shared_connect_failures > failures + 2);
                server.restart();
                load.await_progress();
            }
        },
    );
    assert!(tallies.iter().flat_map(|tally| &tally.errors).any(|error| error.failure() == Some(Failure::Unreachable)));
    assert_counted_once(&redis, &tallies);
}

#[test]
fn in_a_seeded_fault_run_each_acknowledged_incr_counts_once() {
    let server = TestRedis::start();
    let relay = Relay::to(server.port());
    let redis = patient(relay.url(&server.url())).build().unwrap();
    let mut random = fastrand::Rng::with_seed(18);
    let tallies = Load::run(
        |client, key| raise(&redis, client, key),
        |load| {
            for _ in 0..30 {
                let word = random.choice(["INCRBY", "EXEC", "EVALSHA"]).unwrap();
                match random.u8(0..8) {
                    0 => server.restart(),
                    1 | 2 => relay.cut_all(),
                    _ => relay.inject(Fault::drop_reply(word).after_bytes(random.usize(0..3))).wait_for_reply(),
                }
                load.await_progress();
            }
        },
    );
    let unknown: isize = tallies.iter().map(|tally| tally.unknown).sum();
    assert!(unknown >= 10, "only {unknown} faults struck");
    assert_eq!(redis.stats().unknown_outcomes, unknown as u64);
    assert_counted_once(&redis, &tallies);
}

#[test]
fn a_command_whose_reply_is_lost_is_not_sent_again() {
    let server = TestRedis::start();
    let relay = Relay::to(server.port());
    let mut redis = patient(relay.url(&server.url())).build().unwrap();
    relay.inject(Fault::drop_reply("INCR"));
    let error = redis.incr("n", 1).unwrap_err();
    assert!(error.is_outcome_unknown() && error.to_string().contains("the outcome is unknown"), "{error}");
    assert_eq!(redis.incr("n", 1), Ok(2));
}

#[test]
fn a_connection_that_died_while_idle_fails_nobody() {
    let (server, redis) = start();
    // The restarts block the worker, so its event loop has not seen the socket close.
    co::run(|| {
        for round in 1..=2 {
            assert_eq!(redis.clone().incr("n", 1), Ok(round));
            assert_eq!(redis.acquire().unwrap().get_int("n"), Ok(Some(round)));
            server.restart();
        }
    })
    .unwrap();
}

#[test]
fn a_late_reply_reaches_no_other_caller() {
    let server = TestRedis::start();
    server.run::<()>("MSET late L mine M");
    let relay = Relay::to(server.port());
    let redis = patient(relay.url(&server.url())).build().unwrap();
    let stops: [fn(co::Id); _] = [|id| _ = co::cancel(id), |id| _ = co::cancel_unwind(id), |_| ()];
    co::run(|| {
        redis.clone().ping().unwrap();
        let connections = relay.accepted();
        for (stop, limit) in stops.into_iter().zip([LONG, LONG, SHORT]) {
            let (gate, mut own) = (relay.inject(Fault::hold_reply("late")), redis.clone());
            let late = co::go(move || co::timeout(limit, || pipe().get("late").get("late").exec(&mut own))).unwrap();
            until(|| gate.is_triggered());
            stop(late.id());
            match late.join() {
                Ok(result) => assert!(result.unwrap().unwrap_err().is_outcome_unknown()),
                Err(unwound) => assert_eq!(unwound.kind(), co::ErrorKind::Canceled),
            }
            let mut own = redis.clone();
            let mine = co::go(move || own.get("mine")).unwrap();
            gate.release();
            assert_eq!(mine.join().unwrap(), Ok(Some("M".into())));
        }
        assert_eq!(relay.accepted(), connections, "all of it happened on one connection");
    })
    .unwrap();
}

#[test]
fn a_caller_that_is_out_of_time_sends_nothing() {
    let (server, mut redis) = start();
    let mut failure = None;
    let _ = co::timeout(SHORT / 100, || {
        let _ = co::sleep(LONG);
        failure = redis.incr("n", 1).unwrap_err().failure();
    });
    assert_eq!((failure, server.run("EXISTS n")), (Some(Failure::Canceled), false));
}

#[test]
fn a_silent_connection_times_out_and_is_replaced() {
    let server = TestRedis::start();
    let relay = Relay::to(server.port());
    let limit = SHORT * 10;
    let mut redis = patient(relay.url(&server.url())).command_timeout(limit).build().unwrap();
    relay.inject(Fault::hold_reply("INCR"));
    let started = Instant::now();
    let error = redis.incr("n", 1).unwrap_err();
    assert!((limit..limit * 10).contains(&started.elapsed()), "not the crate's own limit of 500 ms");
    assert!(error.is_outcome_unknown() && error.is_timeout() && error.is_unavailable(), "{error}");
    assert_eq!(redis.incr("n", 1), Ok(2));

    // Callers with a shorter limit of their own never wait long enough to see that, but must get a new one too.
    relay.inject(Fault::hold_reply("PING"));
    until(|| matches!(co::timeout(SHORT, || redis.ping()), Ok(Ok(_))));
}

#[test]
fn attempts_to_connect_back_off_and_end_with_the_outage() {
    let (server, mut redis) = start();
    server.kill();
    let started = Instant::now();
    for _ in 0..6 {
        let error = redis.incr("n", 1).unwrap_err();
        assert!(error.to_string().contains(&format!("127.0.0.1:{}: Connection refused", server.port())), "{error}");
        assert_eq!(error.failure(), Some(Failure::Unreachable));
    }
    assert!(started.elapsed() >= SHORT * 3, "pauses of 10, 20, 40, 80 and 160 ms");
    server.restart();
    assert_eq!(redis.incr("n", 1), Ok(1));
}

#[test]
fn a_server_that_became_a_replica_is_left() {
    let (old, new) = (TestRedis::start(), TestRedis::start());
    let relay = Relay::to(old.port());
    let mut redis = patient(relay.url(&old.url())).build().unwrap();
    old.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", new.port()));
    relay.retarget(new.port());
    assert_eq!(redis.incr("n", 1).unwrap_err().code(), Some("READONLY"));
    until(|| redis.incr("n", 1).is_ok());
    assert_eq!(new.run::<u32>("GET n"), 1);
}
