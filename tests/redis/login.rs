//! Passwords, accounts, sockets and TLS.

use std::time::Instant;

use may_swoole::redis::{ErrorExt, Failure, Redis, TypedCommands, cmd};
use may_swoole_testdb::{Relay, TestRedis};

use crate::support::{SHORT, patient};

fn who(url: &str) -> String {
    let mut redis = patient(url).build().unwrap();
    let shared: String = cmd("ACL").arg("WHOAMI").query(&mut redis).unwrap();
    assert_eq!(cmd("ACL").arg("WHOAMI").query(&mut redis.acquire().unwrap()), Ok(shared.clone()));
    shared
}

#[test]
fn accounts_log_in_over_tcp_and_unix_sockets() {
    let server = TestRedis::with_config("user app on >p@ss/w#rd ~* +acl|whoami +hello");
    let (port, socket, password) = (server.port(), server.socket(), server.password());
    assert_eq!(who(&format!("redis://app:p@ss/w#rd@localhost:{port}")), "app");
    assert_eq!(who(&format!("redis://app:p%40ss%2Fw%23rd@127.0.0.1:{port}?protocol=3")), "app");
    assert_eq!(who(&format!("tcp://127.0.0.1:{port}?auth={password}")), "default");
    assert_eq!(who(&format!("unix://{}?password={password}", socket.display())), "default");
}

#[test]
fn a_refused_login_names_the_cause_and_not_the_password() {
    let server = TestRedis::start();
    let port = server.port();
    for (url, cause) in [
        (format!("redis://:hunter2@127.0.0.1:{port}"), "WRONGPASS"),
        (format!("redis://127.0.0.1:{port}"), "NOAUTH"),
        (server.url() + "/99", "out of range"),
    ] {
        let lazy = patient(&url).build_lazy().unwrap();
        for error in [patient(&url).build().unwrap_err(), lazy.clone().ping().unwrap_err(), lazy.acquire().unwrap_err()]
        {
            assert_eq!(error.failure(), Some(Failure::Refused), "{error}");
            let text = format!("{:?}", anyhow::Error::from(error));
            assert!(text.contains(cause) && !text.contains("hunter2"), "{text}");
        }
    }
}

#[test]
fn a_server_that_never_answers_fails_the_connect_in_time() {
    let server = TestRedis::start();
    let relay = Relay::to(server.port());
    relay.freeze();
    let started = Instant::now();
    let error = Redis::connect(relay.url(&server.url()) + "?timeout=0.2").unwrap_err();
    assert!(started.elapsed() < SHORT * 20 && error.is_timeout(), "{error}");
    assert_eq!(error.failure(), Some(Failure::Unreachable));
}

#[cfg(feature = "redis-tls")]
#[test]
fn tls_verifies_the_server_unless_told_not_to() {
    let (server, stranger) = (TestRedis::with_tls(), TestRedis::with_tls());
    let trusting = |authority: &TestRedis| format!("{}?cafile={}", server.tls_url(), authority.ca_file().display());
    assert_eq!(who(&trusting(&server)), "default");
    assert_eq!(who(&(server.tls_url() + "?verify_peer=0")), "default");
    for url in [trusting(&stranger), trusting(&server).replace("localhost", "127.0.0.1")] {
        let error = patient(url).build().unwrap_err();
        assert!(error.to_string().contains("certificate"), "{error}");
    }

    let mut redis = patient(trusting(&server)).build().unwrap();
    let mut news = redis.subscribe("news").unwrap();
    redis.publish("news", "secret").unwrap();
    assert_eq!(crate::support::next_text(&mut news), "secret");
    server.restart();
    assert_eq!(redis.incr("n", 1), Ok(1));
}

#[cfg(feature = "redis-tls")]
#[test]
fn a_client_certificate_logs_in_even_in_version_1() {
    let files = tempfile::tempdir().unwrap();
    let folder = files.path().display();
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    for line in [
        format!("req -x509 {key} -subj /CN=authority -keyout v3.key -out v3.crt"),
        format!("req -new {key} -subj /CN=client -keyout v1.key -out v1.csr"),
        // Before OpenSSL 3.2 this gives version 1.
        "x509 -req -in v1.csr -CA v3.crt -CAkey v3.key -set_serial 1 -out v1.crt".into(),
    ] {
        let output = std::process::Command::new("openssl").args(line.split(' ')).current_dir(&files).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    let server = TestRedis::with_tls();
    let url =
        |options: &str| format!("{}?verify_peer=0{}", server.tls_url(), options.replace('=', &format!("={folder}/")));
    let mut config = cmd("CONFIG");
    config.arg("SET").arg("tls-auth-clients").arg("yes");
    for (name, file) in [("tls-ca-cert-file", "v3.crt"), ("tls-cert-file", "v1.crt"), ("tls-key-file", "v1.key")] {
        config.arg(name).arg(format!("{folder}/{file}"));
    }
    config.exec(&mut server.admin()).unwrap();
    assert_eq!(who(&url("&local_cert=v3.crt&local_pk=v3.key")), "default");
    assert_eq!(who(&url("&local_cert=v1.crt&local_pk=v1.key")), "default");
    assert!(patient(url("")).build().is_err());
    for (options, cause) in [
        ("&local_cert=v3.crt", "`local_pk`"),
        ("&local_cert=v3.key", "has no certificate"),
        ("&local_cert=v3.crt&local_pk=v1.key", "is not that of"),
    ] {
        let error = patient(url(options)).build().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[cfg(not(feature = "redis-tls"))]
#[test]
fn tls_without_its_feature_names_it() {
    assert!(Redis::builder("rediss://localhost").build_lazy().unwrap_err().to_string().contains("`redis-tls`"));
}
