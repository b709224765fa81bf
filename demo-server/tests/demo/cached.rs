use may_swoole_testdb::TestRedis;

use crate::demo::{DB, Demo, ENGINES, user_json};

#[test]
fn a_cached_user_is_read_once_and_kept_for_ten_minutes() {
    for engine in ENGINES {
        let redis = TestRedis::start();
        let demo = Demo::on(&DB.create_database(), engine, &["--redis-url", &redis.url()]);
        let (status, body) = demo.ask("GET /cached/random");
        let [key]: [String; 1] = redis.run("KEYS *");
        assert_eq!((status, &body), (200, &user_json(key["user:".len()..].parse().unwrap(), 1000)));
        assert_eq!(redis.run::<String>(&format!("GET {key}")), body);
        assert!((500..=600).contains(&redis.run::<u32>(&format!("TTL {key}"))));

        let entries = String::from_iter((1..=10_000).map(|id| format!(" user:{id} cached")));
        redis.run::<()>(&format!("MSET{entries}"));
        redis.kill();
        assert_eq!(demo.ask("GET /cached/random"), (503, "Service Unavailable\n".into()));
        redis.restart();
        assert_eq!(demo.ask("GET /cached/random"), (200, "cached".into()));
        assert!(demo.ask("GET /metrics").1.contains(r#"role="redis""#));
    }
}
