//! A Cluster of three nodes.

use std::collections::HashSet;

use may_swoole::{
    co,
    redis::{ErrorExt, Failure, Redis, RedisResult, Script, TypedCommands, cmd, pipe, transaction},
};
use may_swoole_testdb::{TestCluster, TestRedis};

use crate::{
    faults::raise,
    support::{LONG, Load, assert_counted_once, info, next_text, patient, until},
};

fn owner(cluster: &TestCluster, key: &str) -> usize {
    let serves = |node: &TestRedis| cmd("EXISTS").arg(key).exec(&mut node.admin()).is_ok();
    cluster.nodes.iter().position(serves).unwrap()
}

/// Moves the slot of `key` to the next node as redis-cli does, and calls `between` after each step.
fn move_slot(cluster: &TestCluster, key: &str, mut between: impl FnMut()) {
    let owner = owner(cluster, key);
    let [from, to, third] = [0, 1, 2].map(|step| &cluster.nodes[(owner + step) % 3]);
    let slot: u16 = from.run(&format!("CLUSTER KEYSLOT {key}"));
    let [from_id, to_id] = [from, to].map(|node| node.run::<String>("CLUSTER MYID"));
    to.run::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
    from.run::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));
    between();
    for key in from.run::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 100")) {
        from.run::<()>(&format!("MIGRATE 127.0.0.1 {} {key} 0 60000 AUTH {}", to.port(), to.password()));
        between();
    }
    [to, from, third].iter().for_each(|node| node.run(&format!("CLUSTER SETSLOT {slot} NODE {to_id}")));
    between();
}

#[test]
fn every_command_runs_once_while_slots_move() {
    let cluster = TestCluster::start();
    let redis = patient(cluster.url()).build().unwrap();
    let raise = |client, key: &str| match client {
        ..8 => raise(&redis, client, key),
        _ => transaction(&mut redis.acquire()?, &[key], |conn, pipe| {
            pipe.set(key, conn.get_int(key)?.unwrap_or(0) + 1).ignore().get(key).query(conn)
        })
        .map(|(count,)| count),
    };
    let tallies = Load::run(raise, |load| {
        // A command, a pipeline, a transaction, a script and a watched transaction, and the pipelines' other key.
        for key in ["counter:0", "counter:1", "counter:2", "counter:3", "counter:8", "other"] {
            move_slot(&cluster, key, || load.await_progress());
        }
    });
    assert!(tallies.iter().all(|tally| tally.errors.is_empty()), "{tallies:?}");
    assert_counted_once(&redis, &tallies);
    assert!(redis.stats().redirections >= 10);

    // With one of its two keys moved, a command waits for the other.
    let keys = ["{pair}a", "{pair}b"];
    redis.clone().mset(&keys.map(|key| (key, 1))).unwrap();
    let (mut step, mut reader) = (0, None);
    move_slot(&cluster, keys[0], || {
        step += 1;
        if step == 2 {
            let (before, mut own) = (redis.stats().redirections, redis.clone());
            reader = Some(std::thread::spawn(move || own.mget_ints(&keys)));
            until(|| redis.stats().redirections > before + 3);
        }
    });
    assert_eq!(reader.unwrap().join().unwrap(), Ok(vec![Some(1), Some(1)]));
}

#[test]
fn the_nodes_act_as_one_redis() {
    let cluster = TestCluster::start();
    let mut redis = patient(cluster.url()).build().unwrap();
    let keys = Vec::from_iter((0..100).map(|index| format!("key:{index}")));
    redis.mset(&Vec::from_iter(keys.iter().zip(0..))).unwrap();
    assert!(cluster.nodes.iter().all(|node| node.run::<u32>("DBSIZE") > 10));
    assert_eq!(redis.mget_ints(&keys), Ok(Vec::from_iter((0..100).map(Some))));
    assert_eq!(pipe().get(&keys[7]).del(&keys[90..]).cmd("DBSIZE").query(&mut redis), Ok((7, 10, 90)));
    let left = HashSet::from_iter(keys[..90].iter().cloned());
    assert_eq!(redis.scan_match("key:*").unwrap().collect::<RedisResult<HashSet<String>>>().unwrap(), left);
    assert_eq!(HashSet::from_iter(redis.keys("*").unwrap()), left);
    assert_eq!(redis.stats().redirections, 0);

    let script = Script::new("redis.call('incr', KEYS[1]) return redis.error_reply('TRYAGAIN later')");
    assert_eq!(script.key("once").invoke::<()>(&mut redis).unwrap_err().code(), Some("TRYAGAIN"));
    assert_eq!(redis.get_int("once"), Ok(Some(1)));
    assert_eq!(pipe().atomic().incr("a", 1).incr("b", 1).exec(&mut redis).unwrap_err().code(), Some("CROSSSLOT"));
    let mut conn = redis.acquire().unwrap();
    cmd("WATCH").arg("a").exec(&mut conn).unwrap();
    assert_eq!(cmd("WATCH").arg("b").exec(&mut conn).unwrap_err().code(), Some("CROSSSLOT"));
    assert_eq!(pipe().atomic().incr("b", 1).exec(&mut conn).unwrap_err().code(), Some("CROSSSLOT"));
    drop(conn);
    assert_eq!(redis.exists(&["a", "b"]), Ok(false));
    assert!(cmd("MULTI").exec(&mut redis.acquire().unwrap()).unwrap_err().to_string().contains("WATCH one first"));

    let mut news = redis.subscribe("news").unwrap();
    redis.publish("news", "everywhere").unwrap();
    assert_eq!(next_text(&mut news), "everywhere");
    assert_eq!(redis.try_lock("lock", LONG).unwrap().unwrap().release(), Ok(true));
    co::run(|| {
        let mut own = redis.clone();
        let pop = co::go(move || own.blpop("jobs", 0.0)).unwrap();
        redis.rpush("jobs", "job").unwrap();
        assert_eq!(pop.join().unwrap().unwrap().unwrap()[1], "job");
    })
    .unwrap();

    let mut lone = Redis::connect(cluster.nodes[(owner(&cluster, "a") + 1) % 3].url()).unwrap();
    assert!(lone.get("a").unwrap_err().to_string().contains("redis+cluster://"));
    redis.flushall().unwrap();
    assert!(cluster.nodes.iter().all(|node| node.run::<u32>("DBSIZE") == 0));
}

#[test]
fn a_lost_node_fails_only_its_own_keys_until_its_replica_takes_over() {
    let cluster = TestCluster::start();
    let mut redis = patient(cluster.url()).build().unwrap();
    let [here, there] = ["a", "b"].map(|key| &cluster.nodes[owner(&cluster, key)]);
    let tallies = Load::run(
        |client, key| raise(&redis, client, key),
        |load| {
            for node in cluster.nodes.iter().cycle().take(9) {
                // The pause holds commands that have been sent, and the kill ends their connections.
                let mut admin = node.admin();
                cmd("CLIENT").arg("PAUSE").arg(60_000).arg("WRITE").exec(&mut admin).unwrap();
                until(|| info(node, "blocked_clients") > 0);
                pipe().cmd("CLIENT").arg("KILL").arg("TYPE").arg("NORMAL").exec(&mut admin).unwrap();
                cmd("CLIENT").arg("UNPAUSE").exec(&mut admin).unwrap();
                load.await_progress();
            }
        },
    );
    assert!(tallies.iter().map(|tally| tally.unknown).sum::<isize>() >= 9);
    assert_counted_once(&redis, &tallies);

    let replica = cluster.add_replica(there);
    there.kill();
    let error = pipe().incr("a", 1).incr("b", 1).exec(&mut redis).unwrap_err();
    assert_eq!((error.failure(), here.run("EXISTS a")), (Some(Failure::Unreachable), false));
    assert_eq!(redis.incr("a", 1), Ok(1));

    replica.run::<()>("CLUSTER FAILOVER TAKEOVER");
    until(|| redis.incr("b", 1).is_ok());
    assert_eq!(replica.run::<u32>("GET b"), 1);
}
