//! Subscriptions.

use may_swoole::{
    co,
    redis::{ErrorExt, Event, Failure, TypedCommands},
};
use may_swoole_testdb::{Fault, Relay, TestRedis};

use crate::support::{LONG, SHORT, next_text, patient, start, until};

#[test]
fn messages_come_in_order_with_their_channels() {
    let (_server, mut redis) = start();
    // Each outlives the worker that made it.
    let named = co::run(|| redis.subscribe(&["a", "room:1"])).unwrap().unwrap();
    let matching = co::run(|| redis.psubscribe("room:*")).unwrap().unwrap();
    for (channel, text) in [("a", "1"), ("b", "2"), ("room:1", "3"), ("room:2", "4")] {
        redis.publish(channel, text).unwrap();
    }
    let describe = |event| match event {
        Event::Message(message) => format!("{} {}", message.get_channel_name(), message.get_payload::<u8>().unwrap()),
        Event::Gap => panic!("a gap"),
    };
    assert_eq!(Vec::from_iter(named.take(2).map(describe)), ["a 1", "room:1 3"]);
    assert_eq!(Vec::from_iter(matching.take(2).map(describe)), ["room:1 3", "room:2 4"]);
    until(|| redis.publish("room:1", "nobody") == Ok(0));
}

#[test]
fn after_a_restart_it_is_subscribed_again_and_says_so() {
    let (server, mut redis) = start();
    let mut news = redis.subscribe("news").unwrap();
    redis.publish("news", "before").unwrap();
    assert_eq!(next_text(&mut news), "before");
    server.kill();
    assert_eq!(redis.subscribe("news").unwrap_err().failure(), Some(Failure::Unreachable));
    server.restart();
    assert_eq!(next_text(&mut news), "gap");
    assert_eq!(redis.publish("news", "after"), Ok(1));
    assert_eq!((next_text(&mut news).as_str(), redis.stats().subscription_gaps), ("after", 1));
}

#[test]
fn a_connection_that_falls_silent_is_noticed() {
    let server = TestRedis::start();
    let relay = Relay::to(server.port());
    let redis = patient(relay.url(&server.url())).command_timeout(SHORT * 3).build_lazy().unwrap();
    relay.inject(Fault::hold_reply("PING"));
    assert_eq!(next_text(&mut redis.subscribe("news").unwrap()), "gap");
}

#[test]
fn a_reader_that_falls_behind_gets_a_gap() {
    let (_server, mut redis) = start();
    let mut news = redis.subscribe("news").unwrap();
    let megabyte = vec![b'x'; 1 << 20];
    for _ in 0..32 {
        redis.publish("news", &megabyte).unwrap();
    }
    until(|| redis.stats().subscription_gaps == 1);
    assert_eq!(news.by_ref().take_while(|event| matches!(event, Event::Message(_))).count(), 31);
    redis.publish("news", "caught up").unwrap();
    assert_eq!(next_text(&mut news), "caught up");
}

#[test]
fn a_cancel_or_a_time_limit_ends_the_loop_and_loses_nothing() {
    let (_server, mut redis) = start();
    let mut news = redis.subscribe("news").unwrap();
    co::run(|| {
        assert!(news.next_timeout(SHORT / 10).is_none());
        let reader = co::go(move || (news.by_ref().count(), news)).unwrap();
        co::cancel(reader.id());
        let (count, mut news) = reader.join().unwrap();
        redis.publish("news", "kept").unwrap();
        assert_eq!((count, co::timeout(LONG, || next_text(&mut news)).unwrap()), (0, "kept".into()));
    })
    .unwrap();
}
