use may_swoole_testdb::Relay;
use mysql::prelude::Queryable;

use crate::demo::{DB, Demo, ENGINES, eventually, user_json};

const UNAVAILABLE: &str = "Service Unavailable\n";

#[test]
fn the_pool_serves_again_after_5000_timeouts() {
    for engine in ENGINES {
        let url = DB.create_database();
        let demo = Demo::on(&url, engine, &["--pool-size=1", "--acquire-timeout-ms=300", "--query-timeout-ms=90000"]);
        let mut locker = mysql::Conn::new(url.as_str()).unwrap();
        locker.query_drop("BEGIN; SELECT * FROM users WHERE id = 1 FOR UPDATE").unwrap();
        eventually(|| demo.pool("idle") == 1);
        let mut holder = demo.send("POST /transfer?from=1&to=2&amount=5");
        eventually(|| demo.ask("GET /stats").1.contains("users.rs:"));

        let mut clients: Vec<_> = (0..500).map(|_| demo.connect()).collect();
        for _ in 0..10 {
            for client in &mut clients {
                client.send("GET /users/1", "");
            }
            clients.iter_mut().for_each(|client| assert_eq!(client.receive(), (503, UNAVAILABLE.into())));
        }
        assert_eq!(demo.pool("acquire_timeouts"), 5000);

        drop(locker);
        assert_eq!(holder.receive().0, 200);
        eventually(|| demo.pool("idle") == 1);
        assert_eq!(demo.ask("GET /users/1"), (200, user_json(1, 995)));
    }
}

#[test]
fn a_query_timeout_and_an_outage_are_503_and_pass() {
    let url = DB.create_database();
    drop(Demo::on(&url, "native", &[]));
    for engine in ENGINES {
        let relay = Relay::to(DB.port());
        let demo = Demo::on(&relay.url(&url), engine, &["--query-timeout-ms=1500"]);
        assert_eq!(demo.ask("GET /slow?ms=60000"), (503, UNAVAILABLE.into()));

        relay.retarget(1);
        relay.cut_all();
        assert_eq!(demo.ask("GET /"), (503, UNAVAILABLE.into()));
        assert_eq!([demo.ask("GET /plain").0, demo.ask("GET /stats").0], [200, 200]);
        relay.retarget(DB.port());
        eventually(|| demo.ask("GET /").0 == 200);
    }
}
