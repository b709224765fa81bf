//! The crate's commands on the handle.

use std::{
    collections::HashSet,
    sync::{LazyLock, Mutex},
    thread,
};

use may_swoole::{
    co,
    redis::{
        Cmd, ConnectionLike, ErrorExt, ErrorKind, Failure, Redis, RedisResult, Script, ServerErrorKind, TypedCommands,
        Value, cmd, pipe,
    },
};
use may_swoole_testdb::{Fault, Relay, TestRedis};

use crate::support::{LONG, info, patient, start, until};

#[test]
fn replies_are_those_of_a_plain_connection() {
    let large = Vec::from_iter((0..300_000).map(|index| index as u8));
    let script = Script::new("return {KEYS[1], ARGV[1], redis.call('incr', KEYS[1])}");
    let run = |connection: &mut dyn ConnectionLike| {
        let results: [RedisResult<Value>; _] = [
            cmd("FLUSHALL").query(connection),
            cmd("SCRIPT").arg("FLUSH").query(connection),
            cmd("SET").arg("名\r\n").arg(&large).query(connection),
            cmd("GET").arg("名\r\n").query(connection),
            cmd("LPUSH").arg("名\r\n").arg(1).query(connection),
            cmd("NOSUCH").query(connection),
            pipe().atomic().query(connection),
            pipe().set("a", &large).ignore().set("b", "").get("a").get("b").get("c").query(connection),
            pipe().incr("n", 1).incr("a", 1).incr("n", 1).query(connection),
            pipe().ignore_errors().incr("a", 1).get("n").query(connection),
            pipe().atomic().incr("n", 1).incr("n", 1).ignore().get("n").query(connection),
            pipe().atomic().incr("n", 1).incr("a", 1).query(connection),
            pipe().atomic().incr("n", 1).cmd("GET").query(connection),
            pipe().atomic().blpop("empty", 0.0).query(connection),
            pipe().rpush("list", 1).blpop("list", 0.0).cmd("WAIT").arg(0).arg(1).query(connection),
            script.key("n").arg("x").invoke(connection),
        ];
        results.map(|result| result.map_err(|error| error.kind()))
    };
    let (server, mut redis) = start();
    let expected = run(&mut server.admin());
    assert_eq!(expected[12], Err(ErrorKind::Server(ServerErrorKind::ExecAbort)));
    for results in [run(&mut redis), co::run(|| run(&mut &redis)).unwrap(), run(&mut redis.acquire().unwrap())] {
        for (index, (result, expected)) in results.iter().zip(&expected).enumerate() {
            assert!(result == expected, "{index}: {:.200} for {:.200}", format!("{result:?}"), format!("{expected:?}"));
        }
    }
    // A loop over no items makes an empty pipeline, which the crate's own connection refuses.
    assert_eq!(pipe().query(&mut redis), Ok(Value::Array(Vec::new())));
}

#[test]
fn a_scan_goes_through_all_its_rounds() {
    let (_server, mut redis) = start();
    let keys = HashSet::<String>::from_iter((0..200).map(|index| format!("key:{index}")));
    redis.mset(&Vec::from_iter(keys.iter().map(|key| (key, 1)))).unwrap();
    assert_eq!(redis.scan_match("key:*").unwrap().collect::<RedisResult<HashSet<String>>>().unwrap(), keys);
}

#[test]
fn a_static_handle_serves_workers_threads_and_may_coroutines() {
    static SERVER: LazyLock<TestRedis> = LazyLock::new(TestRedis::start);
    static REDIS: LazyLock<Redis> = LazyLock::new(|| patient(SERVER.url()).build_lazy().unwrap());
    static SEEN: Mutex<Vec<isize>> = Mutex::new(Vec::new());
    fn visit() {
        let count = REDIS.clone().incr("visits", 1).unwrap();
        SEEN.lock().unwrap().push(count);
    }

    for _ in 0..2 {
        thread::scope(|scope| {
            (0..2).for_each(|_| _ = scope.spawn(|| co::run(|| co::map(0..50, |_| visit())).unwrap().unwrap()));
            (0..2).for_each(|_| _ = scope.spawn(visit));
        });
    }
    may::go!(may::coroutine::Builder::new().stack_size(0x2_0000), visit).unwrap().join().unwrap();

    let mut seen = SEEN.lock().unwrap().clone();
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(1..=205));
    let stats = REDIS.stats();
    assert_eq!((stats.shared_opened, stats.shared_size, stats.opened, stats.query.count), (5, 1, 0, 205));
}

#[test]
fn the_commands_of_a_worker_leave_together() {
    let (server, redis) = start();
    co::run(|| {
        redis.clone().ping().unwrap();
        let before = info(&server, "total_reads_processed");
        co::map(0..200, |index| assert_eq!(redis.clone().incr(index, index), Ok(index))).unwrap();
        assert!(info(&server, "total_reads_processed") - before < 20);
    })
    .unwrap();
}

#[test]
fn what_needs_its_own_connection_is_refused_on_the_handle() {
    let (_server, mut redis) = start();
    for line in ["WATCH a", "multi", "EXEC", "SELECT 1", "WAIT 1 1", "CLIENT SETNAME x", "AUTH x", "RESET"] {
        let error = Cmd::new().arg(Vec::from_iter(line.split(' '))).exec(&mut redis).unwrap_err();
        assert!(error.to_string().contains("Redis::acquire") && error.failure().is_none(), "{line}: {error}");
    }
    for mut pipeline in [pipe().cmd("SELECT").arg(1).clone(), pipe().cmd("MULTI").clone()] {
        assert_eq!(pipeline.incr("n", 1).exec(&mut redis).unwrap_err().kind(), ErrorKind::Client);
    }
    let mut conn = redis.acquire().unwrap();
    assert!(cmd("SUBSCRIBE").arg("a").exec(&mut conn).unwrap_err().to_string().contains("Redis::subscribe"));
    assert!(pipe().add_command(Cmd::new()).incr("n", 1).exec(&mut redis).is_err());
    assert_eq!(redis.get("n"), Ok(None));
}

#[test]
fn a_full_connection_refuses_more_commands_at_once() {
    let server = TestRedis::start();
    let relay = Relay::to(server.port());
    let redis = patient(relay.url(&server.url())).max_waiters(2).build().unwrap();
    let gate = relay.inject(Fault::hold_reply("INCR"));
    co::run(|| {
        let waiting = [redis.clone(), redis.clone()].map(|mut redis| co::go(move || redis.incr("n", 1)).unwrap());
        until(|| redis.stats().shared_waiting == 2);
        let error = redis.clone().incr("n", 1).unwrap_err();
        assert_eq!((error.failure(), error.is_unavailable()), (Some(Failure::Busy), true));
        gate.release();
        assert_eq!(waiting.map(|call| call.join().unwrap().unwrap()), [1, 2]);
    })
    .unwrap();
    assert_eq!(server.run::<u32>("GET n"), 2);
}

#[test]
fn closing_and_dropping_end_the_connections() {
    let (server, mut redis) = start();
    drop(redis.acquire().unwrap());
    assert_eq!(info(&server, "connected_clients"), 3);
    redis.close(LONG).unwrap();
    assert_eq!(redis.ping().unwrap_err().failure(), Some(Failure::Closed));
    assert_eq!(redis.acquire().unwrap_err().failure(), Some(Failure::Closed));

    let other = patient(server.url()).build().unwrap();
    drop((other.acquire().unwrap(), other.subscribe("news").unwrap(), other));
    until(|| info(&server, "connected_clients") == 1);
}

#[test]
fn the_figures_name_the_server_and_not_its_password() {
    let (server, mut redis) = start();
    redis.ping().unwrap();
    let (_held, stats) = (redis.acquire().unwrap(), redis.stats());
    assert!(stats.holders[0].location.contains("commands.rs"));
    let labels = format!(r#"{{server="127.0.0.1:{}",role="redis"}}"#, server.port());
    let text = stats.prometheus();
    for name in ["in_use", "shared_size", "shared_opened_total", "query_seconds_count"] {
        assert!(text.contains(&format!("may_swoole_pool_{name}{labels} 1\n")), "{name} in {text}");
    }
    let json = serde_json::to_value(&stats).unwrap();
    assert_eq!((&json["in_use"], &json["unknown_outcomes"]), (&1.into(), &0.into()));
    assert!(!format!("{text} {json} {redis:?} {:?}", Redis::builder(server.url())).contains(server.password()));
}
