//! More than one server: failover, replicas and load balancers.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::Instant,
};

use may_swoole::pool::{Conn, ErrorKind, Pool, Result};
use may_swoole_testdb::{Relay, TestDb};
use mysql::prelude::Queryable;

use crate::{
    haproxy::{HaProxy, with_port},
    support::*,
};

fn port_of(conn: &Conn) -> Result<u16> {
    Ok(value(conn, "SELECT @@port"))
}

fn run(server: &TestDb, sql: &str) {
    server.admin().query_drop(sql).unwrap();
}

fn with_hosts(url: &str, ports: [u16; 2]) -> String {
    with_port(url, ports[0]).replace("/test", &format!(",127.0.0.1:{}/test", ports[1]))
}

/// One test, because starting servers is slow.
#[test]
fn two_servers() {
    let [a, b] = thread::scope(|scope| {
        [(); 2]
            .map(|()| scope.spawn(|| TestDb::builder().binlog().arg("--secure-file-priv=/dev").start()))
            .map(|start| start.join().unwrap())
    });
    a_kill_through_a_balancer_spares_strangers(&a, &b);
    b.replicate_from(&a);
    // A MySQL 8.0 replica that is killed may apply this again.
    run(&a, &table_sql(0).replace("TABLE", "TABLE IF NOT EXISTS"));
    b.catch_up_with(&a);
    only_read_only_scopes_use_replicas(&a, &b);
    writes_resume_on_the_promoted_replica(&a, &b);
    a.restart();
    connections_to_a_demoted_primary_are_retired(&b, &a);
}

fn a_kill_through_a_balancer_spares_strangers(a: &TestDb, b: &TestDb) {
    let proxy = HaProxy::to(&[a.port(), b.port()]);
    for _ in 0..4 {
        // Strangers on each server take every id near the one that the victim will have on the other.
        let next_id = |server: &TestDb| server.admin().connection_id();
        while next_id(a).abs_diff(next_id(b)) > 1 {
            next_id(if next_id(a) < next_id(b) { a } else { b });
        }
        let pool = patient(&with_port(&a.url(), proxy.port)).max_size(1).query_timeout(ms(1000)).build().unwrap();
        let conn = pool.acquire().unwrap();
        let (victim_id, is_on_a) = (connection_id(&conn), port_of(&conn).unwrap() == a.port());
        let (own, other) = if is_on_a { (a, b) } else { (b, a) };
        let mut strangers: Vec<_> = (0..6).map(|_| other.admin()).collect();
        if !strangers.iter().any(|stranger| u64::from(stranger.connection_id()) == victim_id) {
            continue;
        }
        assert_eq!(conn.query_drop("SELECT SLEEP(600)").unwrap_err().kind(), ErrorKind::QueryTimeout);
        let sql = format!("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE ID = {victim_id}");
        drop(conn);
        pool.close(AGES).unwrap();
        eventually("the victim is stopped", || own.admin().query_first(&sql).unwrap() == Some(0));
        strangers.iter_mut().for_each(|stranger| stranger.query_drop("SELECT 1").unwrap());
        return;
    }
    panic!("no stranger ever had the victim's id");
}

fn only_read_only_scopes_use_replicas(primary: &TestDb, replica: &TestDb) {
    let second = Relay::to(replica.port());
    let builder = patient(&primary.app_url()).replica(replica.app_url()).replica(second.url(&replica.app_url()));
    let pool = builder.build().unwrap();
    let read_only = || pool.scope().read_only();
    let (on_primary, on_replica) = (primary.port(), replica.port());
    assert_eq!([(); 4].map(|()| read_only().run(port_of).unwrap()), [on_replica; 4]);
    assert!(pool.stats().replicas.iter().all(|replica| replica.query.count == 2), "they take turns");
    assert_eq!(read_only().transaction().run(port_of).unwrap(), on_replica);
    assert_eq!(pool.with_conn(port_of).unwrap(), on_primary);
    assert_eq!(pool.with_conn(|_| read_only().run(port_of)).unwrap(), on_primary);
    assert_eq!(read_only().run(|_| pool.with_conn(port_of)).unwrap(), on_primary);
    let write = |conn: &Conn| conn.query_drop("DELETE FROM t");
    assert!(read_only().transaction().run(|_| pool.with_conn(write)).is_err());
    assert_eq!(pool.acquire().and_then(|_held| read_only().run(port_of)).unwrap(), on_primary);
    let ids = read_only().run(|outer| read_only().run(|inner| Result::<_>::Ok([outer, inner].map(connection_id))));
    assert_eq!(HashSet::from(ids.unwrap()).len(), 1);
    assert_eq!(read_only().run(|conn| conn.query_drop("DELETE FROM t")).unwrap_err().kind(), ErrorKind::Usage);

    drop(second);
    assert_eq!([(); 6].map(|()| read_only().run(port_of).unwrap()), [on_replica; 6], "one that is down is skipped");
    read_only()
        .run(|holder| {
            port_of(holder)?;
            replica.kill();
            let others =
                thread::scope(|scope| scope.spawn(|| [(); 4].map(|()| read_only().run(port_of).unwrap())).join());
            assert_eq!(others.unwrap(), [on_primary; 4], "although one of its connections is still held");
            Result::<()>::Ok(())
        })
        .unwrap();
    replica.restart();
    eventually("the replica is used again", || read_only().run(port_of).unwrap() == on_replica);
    run(replica, "SET GLOBAL read_only = 1");
}

fn writes_resume_on_the_promoted_replica(primary: &TestDb, replica: &TestDb) {
    let pool = patient(&with_hosts(&primary.app_url(), [replica.port(), primary.port()])).build().unwrap();
    assert_eq!(pool.with_conn(port_of).unwrap(), primary.port(), "the read-only host is passed over");
    let write = |pool: &Pool, n: u32| pool.with_conn(|conn| conn.exec_drop("INSERT INTO t (n) VALUES (?)", (n,)));
    (0..20).for_each(|n| write(&pool, n).unwrap());
    replica.catch_up_with(primary);

    let is_promoted = AtomicBool::new(false);
    let (promoted_at, resumed_at) = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut n = 100;
            eventually("writes resume", || {
                n += 1;
                let was_promoted = is_promoted.load(SeqCst);
                write(&pool, n).is_ok() && was_promoted
            });
            Instant::now()
        });
        primary.kill();
        eventually("connects have backed off fully", || pool.stats().connect_failures >= 7);
        replica.promote();
        is_promoted.store(true, SeqCst);
        (Instant::now(), writer.join().unwrap())
    });
    println!("writes resumed {:?} after the promotion", resumed_at - promoted_at);
    assert_eq!(pool.with_conn(port_of).unwrap(), replica.port());
    let counts: (u32, u32) = replica.admin().query_first("SELECT COUNT(*), COUNT(DISTINCT n) FROM t").unwrap().unwrap();
    assert!(counts.0 > 20 && counts.0 == counts.1, "{counts:?}");
}

fn connections_to_a_demoted_primary_are_retired(old: &TestDb, new: &TestDb) {
    let relay = Relay::to(old.port());
    let behind_one_address = patient(&relay.url(&old.app_url())).max_size(4).build().unwrap();
    let privileged = patient(&with_hosts(&old.url(), [old.port(), new.port()])).build().unwrap();
    behind_one_address.fill().unwrap();
    let write =
        || behind_one_address.with_conn(|conn| conn.query_drop("DELETE FROM t WHERE id = 1").and(port_of(conn)));

    let unrelated = privileged.with_conn(|conn| conn.query_drop("SELECT 1 INTO OUTFILE '/nonexistent/folder/file'"));
    assert_eq!(unrelated.unwrap_err().code(), Some(1290));
    assert_eq!((privileged.stats().closed.retired, privileged.stats().retries), (0, 0));

    run(old, "SET GLOBAL read_only = 1");
    relay.retarget(new.port());
    assert_eq!(write().unwrap_err().code(), Some(1290));
    assert_eq!([(); 8].map(|()| write().unwrap()), [new.port(); 8]);
    eventually("a user who gets no error moves too", || privileged.with_conn(port_of).unwrap() == new.port());
}
