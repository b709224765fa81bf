//! A primary under a sentinel.

use std::net::TcpListener;

use may_swoole::redis::{ErrorKind, Redis, TypedCommands};
use may_swoole_testdb::TestSentinel;

use crate::{
    faults::raise,
    support::{Load, SHORT, next_text, patient, until},
};

#[test]
fn commands_and_subscriptions_follow_when_the_primary_dies() {
    let servers = TestSentinel::start();
    let mut redis = patient(servers.url()).build().unwrap();
    let mut news = redis.subscribe("news").unwrap();
    let tallies = Load::run(|client, key| raise(&redis, client, key), |_| servers.primary.kill());
    for tally in tallies {
        // Replication is asynchronous, so a failover may lose the last writes. None may count twice.
        let counted: isize = servers.replica.run(&format!("GET {}", tally.key));
        assert!((1..=tally.acknowledged + tally.unknown).contains(&counted), "{counted} for {tally:?}");
    }
    assert_eq!(next_text(&mut news), "gap");
    until(|| redis.publish("news", "after") == Ok(1));
}

#[test]
fn an_old_primary_that_still_answers_is_left_and_a_silent_sentinel_passed_over() {
    let servers = TestSentinel::start();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = servers.url().replace('@', &format!("@{},", silent.local_addr().unwrap()));
    let mut redis = patient(url).connect_timeout(SHORT * 20).build().unwrap();
    drop(redis.acquire().unwrap());

    // The sentinel would in the end demote the old primary and close its clients, but only with the right to.
    servers.primary.run::<()>("ACL SETUSER default -slaveof -replicaof -client|kill");
    servers.sentinel.run::<()>("SENTINEL FAILOVER main");
    let port = format!("tcp_port:{}", servers.replica.port());
    let is_new = |info: Result<String, _>| info.is_ok_and(|info| info.contains(&port));
    until(|| is_new(may_swoole::redis::cmd("INFO").query(&mut redis)));
    assert_eq!(redis.acquire().unwrap().incr("n", 1), Ok(1));
    assert_eq!((servers.replica.run("EXISTS n"), servers.primary.run("EXISTS n")), (true, false));

    let error = Redis::connect(servers.url().replace("/main", "/mian")).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidClientConfig && error.to_string().contains("`mian`"), "{error}");
}

#[test]
fn a_sentinel_has_a_login_of_its_own() {
    let servers = TestSentinel::start();
    servers.sentinel.run::<()>("ACL SETUSER default >hunter2");
    let mut redis = patient(servers.url() + "?sentinel_password=hunter2").build().unwrap();
    assert_eq!(redis.incr("n", 1), Ok(1));
    for option in ["", "?sentinel_password=hunter22"] {
        let text = format!("{:?}", anyhow::Error::from(patient(servers.url() + option).build().unwrap_err()));
        assert!(text.contains("`sentinel_password`") && !text.contains("hunter2"), "{text}");
    }
}
