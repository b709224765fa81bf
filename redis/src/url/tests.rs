use std::time::Duration;

use super::{Mode, parse};

/// The server's name, then the mode, the credentials and TLS where they are set.
fn summary(url: &str) -> String {
    let target = parse(url).unwrap_or_else(|error| panic!("{url}: {error}"));
    let words = [
        Some(target.to_string()),
        matches!(target.mode, Mode::Cluster).then(|| "cluster".into()),
        target.login.username().map(|user| format!("user={user}")),
        target.login.password().map(|password| format!("password={password}")),
        target.sentinel_login.password().map(|password| format!("sentinel={password}")),
        target.tls.as_ref().map(|tls| if tls.skips_verification { "unverified" } else { "tls" }.into()),
    ];
    Vec::from_iter(words.into_iter().flatten()).join(" ")
}

#[test]
fn urls_are_read_as_people_write_them() {
    for (url, expected) in [
        ("redis://cache", "cache:6379"),
        (" \"REDIS://cache:6380/2/\"\n", "cache:6380/2"),
        ("127.0.0.1:6380", "127.0.0.1:6380"),
        ("redis:6379", "redis:6379"),
        ("redis://", "localhost:6379"),
        ("redis:///3", "localhost:6379/3"),
        ("redis://[::1]:7000", "[::1]:7000"),
        ("redis://:@cache", "cache:6379"),
        ("redis://secret@cache", "cache:6379 password=secret"),
        ("redis://:p@s/s?w#r:d%@cache/1", "cache:6379/1 password=p@s/s?w#r:d%"),
        ("valkey://app:p%40ss+=@cache", "cache:6379 user=app password=p@ss+="),
        ("tcp://cache:6379?persistent=1&auth=a@b&database=2", "cache:6379/2 password=a@b"),
        ("tcp://cache?auth%5Buser%5D=app&auth[pass]=x", "cache:6379 user=app password=x"),
        ("tcp://cache?auth%5Bpass%5D=a@b", "cache:6379 password=a@b"),
        ("tcp://cache?auth[]=app&auth[]=x@y", "cache:6379 user=app password=x@y"),
        ("tcp://:old@cache?auth[]=x", "cache:6379 password=x"),
        ("rediss://default:x@cache:6380?ssl_cert_reqs=required", "cache:6380 user=default password=x tls"),
        ("tls://cache?verify_peer=0", "cache:6379 unverified"),
        ("redis://cache?verify_peer=0&ssl=true", "cache:6379 unverified"),
        ("redis://cache?verify_peer=0", "cache:6379"),
        ("rediss://cache/#insecure", "cache:6379 unverified"),
        ("/run/redis@main/redis.sock", "/run/redis@main/redis.sock"),
        ("unix:/run/redis.sock", "/run/redis.sock"),
        ("redis+unix:///run/redis.sock?db=1&pass=x", "/run/redis.sock/1 password=x"),
        ("redis://x@/run/redis.sock", "/run/redis.sock password=x"),
        ("redis+sentinel://:x@a,b:26380/main/2?sentinel_password=y", "a:26379,b:26380/main/2 password=x sentinel=y"),
        ("redis-sentinel://a/2#main", "a:26379/main/2"),
        ("redis://a:26379/1?redis_sentinel=main", "a:26379/main/1"),
        ("rediss+cluster://a:7000, b:7001", "a:7000,b:7001 cluster tls"),
        ("redis://a?redis_cluster=1", "a:6379 cluster"),
    ] {
        assert_eq!(summary(url), expected, "{url}");
    }
    let target = parse("redis://cache?timeout=1.5&read_timeout=-1").unwrap();
    assert_eq!(target.connect_timeout, Some(Duration::from_millis(1500)));
    assert_eq!(target.command_timeout, Some(Duration::MAX));
}

#[test]
fn a_wrong_url_names_the_cause_and_never_the_password() {
    for (url, cause) in [
        ("", "empty"),
        ("mysql://root:hunter2@db", "must start with"),
        ("redis://app:hunter2", "port"),
        ("redis://:hunter2@cache/cache", "database must be a number"),
        ("redis://:hunter2@cache/0/1", "goes on"),
        ("redis://cache?auth=x&hunter2", "not supported"),
        ("redis://cache?auth=x#hunter2", "%23"),
        ("redis://cache?prefix=app:", "`prefix`"),
        ("redis://a,b", "redis+cluster"),
        ("redis+sentinel://a", "name the primary"),
        ("rediss://cache?ssl=false", "both on and off"),
        ("redis://cache?ssl=", "true or false"),
        ("redis://${REDIS_HOST}", "neither a name"),
        ("unix://", "missing"),
    ] {
        let error = parse(url).unwrap_err();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
    }
    assert!(!format!("{:?}", parse("redis://:hunter2@cache").unwrap()).contains("hunter2"));
}
