//! Connections from the pool.

use std::panic::{AssertUnwindSafe, catch_unwind};

use may_swoole::{
    co,
    redis::{Cmd, Conn, ErrorExt, Failure, Redis, RedisResult, TypedCommands, cmd, pipe, transaction},
    with_conn,
};
use may_swoole_testdb::TestRedis;

use crate::support::{SHORT, info, patient, start, until};

fn run(mut conn: &Conn, line: &str) -> RedisResult<()> {
    Cmd::new().arg(Vec::from_iter(line.split(' '))).exec(&mut conn)
}

#[test]
fn no_borrower_inherits_anything() {
    let server = TestRedis::start();
    let redis = patient(server.url() + "/2").max_size(1).build().unwrap();
    let scripts: [&[&str]; _] = [
        &["SELECT 5"],
        &["WATCH watched"],
        &["MULTI", "INCR abandoned"],
        &["WATCH watched", "MULTI", "UNWATCH"],
        &["WATCH watched", "EXEC"],
        &["MULTI", "MULTI", "NOSUCH"],
        &["multi", "select 5", "exec"],
        &["CLIENT SETNAME mine"],
    ];
    for (script, round) in scripts.into_iter().zip(1..) {
        let _ = catch_unwind(AssertUnwindSafe(|| {
            let conn = redis.acquire().unwrap();
            script.iter().for_each(|line| drop(run(&conn, line)));
            assert!(round % 2 == 0, "every other borrower panics");
        }));
        redis.clone().incr("watched", 1).unwrap();
        let mut next = redis.acquire().unwrap();
        let seen = pipe().atomic().get("watched").get("abandoned").cmd("CLIENT").arg("GETNAME").query(&mut next);
        assert_eq!(seen, Ok(Some((round, None::<u32>, None::<String>))), "{script:?}");
    }
    assert_eq!(redis.stats().opened, 2, "only the named connection is replaced");
}

#[with_conn(pool = redis)]
fn double(redis: &Redis, mut conn: &Conn, key: &str) -> RedisResult<isize> {
    let (doubled,) = transaction(&mut conn, &[key], |conn, pipe| pipe.incr(key, read(redis, key)?).query(conn))?;
    Ok(doubled)
}

#[with_conn(pool = redis)]
fn read(redis: &Redis, mut conn: &Conn, key: &str) -> RedisResult<isize> {
    Ok(conn.get_int(key)?.unwrap_or(0))
}

#[test]
fn nested_calls_share_a_connection_and_watched_updates_lose_nothing() {
    let server = TestRedis::start();
    let mut redis = patient(server.url()).max_size(3).build().unwrap();
    redis.set("n", 1).unwrap();
    let mut seen = co::run(|| co::map(0..20, |_| double(&redis, "n").unwrap())).unwrap().unwrap();
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter((1..=20).map(|power| 1 << power)));
    assert_eq!(redis.stats().acquire.count, 20);
}

#[test]
fn with_conn_uses_the_default_handle() {
    #[with_conn]
    fn database(mut conn: &Conn) -> anyhow::Result<String> {
        Ok(cmd("CLIENT").arg("INFO").query(&mut conn)?)
    }
    assert!(database().unwrap_err().to_string().contains("set_default"));
    let server = TestRedis::start();
    patient(server.url() + "/7").build().unwrap().set_default().unwrap();
    assert!(database().unwrap().contains(" db=7 "));
}

#[test]
fn a_blpop_delays_nobody_else() {
    let (server, redis) = start();
    co::run(|| {
        let pop = |mut redis: Redis| co::go(move || redis.blpop("jobs", 0.0)).unwrap();
        let pops = [pop(redis.clone()), pop(redis.clone())];
        until(|| info(&server, "blocked_clients") == 2);
        let mut redis = &redis;
        assert_eq!(redis.incr("n", 1), Ok(1));
        assert_eq!(pipe().atomic().incr("n", 1).query(&mut redis), Ok((2,)));
        redis.rpush("jobs", &["a", "b"]).unwrap();
        let mut jobs = pops.map(|pop| pop.join().unwrap().unwrap().unwrap()[1].clone());
        jobs.sort();
        assert_eq!(jobs, ["a", "b"]);
    })
    .unwrap();
}

#[test]
fn a_blocking_command_outlasts_the_time_limits() {
    let server = TestRedis::start();
    let mut redis = patient(server.url()).command_timeout(SHORT * 5).build().unwrap();
    assert_eq!(redis.blpop("jobs", 1.0), Ok(None));
}

#[test]
fn a_cancelled_blpop_takes_no_later_item() {
    let (server, redis) = start();
    co::run(|| {
        let conn = redis.acquire().unwrap();
        let error = co::timeout(SHORT, || (&conn).blpop("jobs", 0.0)).unwrap().unwrap_err();
        assert!(error.is_outcome_unknown() && error.is_timeout(), "{error}");
        until(|| info(&server, "blocked_clients") == 0);
        server.run::<()>("RPUSH jobs first");
        assert_eq!((&conn).blpop("jobs", 0.0).unwrap().unwrap()[1], "first");
    })
    .unwrap();
}

#[test]
fn a_lost_watch_is_never_silently_replaced() {
    let (server, redis) = start();
    let mut conn = redis.acquire().unwrap();
    run(&conn, "WATCH n").unwrap();
    server.restart();
    let error = pipe().atomic().incr("n", 1).exec(&mut conn).unwrap_err();
    assert_eq!(error.failure(), Some(Failure::ConnectionLost));
    drop(conn);
    assert_eq!(redis.acquire().unwrap().get("n"), Ok(None));
}

#[test]
fn an_exhausted_pool_is_unavailable() {
    let server = TestRedis::start();
    let redis = patient(server.url()).max_size(1).acquire_timeout(SHORT * 5).build().unwrap();
    let _held = redis.acquire().unwrap();
    let error = std::thread::scope(|scope| scope.spawn(|| redis.acquire().unwrap_err()).join().unwrap());
    assert_eq!(error.failure(), Some(Failure::Busy));
    assert!(error.to_string().contains("borrowed.rs"), "{error}");
    assert!(co::Unavailable::is_in(&*anyhow::Error::from(error)));
}

#[test]
fn a_transaction_that_has_run_is_never_called_aborted() {
    let server = TestRedis::with_config("user writer on >secret ~* +@write");
    let mut conn = patient(server.url()).build().unwrap().acquire().unwrap();
    let watch_inside = pipe().atomic().incr("n", 1).cmd("WATCH").arg("n").exec(&mut conn);
    run(&conn, "MULTI").unwrap();
    let nested = pipe().atomic().incr("n", 1).exec(&mut conn);
    for result in [watch_inside, nested] {
        assert!(result.unwrap_err().to_string().contains("nothing was sent"));
    }
    run(&conn, "EXEC").unwrap();
    assert!(!server.run::<bool>("EXISTS n"));

    let mut writer = patient(format!("redis://writer:secret@127.0.0.1:{}", server.port())).build().unwrap();
    let error = pipe().atomic().incr("n", 1).exec(&mut writer).unwrap_err();
    assert!(error.is_outcome_unknown() && error.to_string().contains("NOPERM"), "{error}");
    assert_eq!(server.run::<u32>("GET n"), 1);
}
