use crate::demo::{Demo, ENGINES, user_json};

#[test]
fn both_engines_give_the_same_answers() {
    for demo in ENGINES.map(Demo::start) {
        let mut client = demo.connect();
        for (request, status, body) in [
            ("GET /plain", 200, "Hello"),
            ("GET /users/7", 200, &user_json(7, 1000)),
            ("GET /users/10001", 404, "there is no such user\n"),
            ("GET /users/99999999999999999999999", 404, "there is no such user\n"),
            ("GET /users/7%20OR%201", 400, "the id must be a whole number\n"),
            ("GET /cached/random", 503, "there is no Redis: start the demo with --redis-url\n"),
            ("GET /slow?ms=1", 200, "ok"),
            ("GET /slow", 400, "`ms` is missing\n"),
            ("GET /slow?ms=-1", 400, "`ms` is not a whole number within its range\n"),
            ("GET /nowhere", 404, "Not Found\n"),
            ("GET /transfer?from=7&to=8&amount=1", 405, "Method Not Allowed\n"),
            ("POST /transfer?from=7&to=8&amount=25&hold_ms=1", 200, "ok"),
            ("POST /transfer?from=7&to=8&amount=0", 200, "ok"),
            ("POST /transfer?from=7&to=0&amount=1", 404, "there is no such user\n"),
            ("POST /transfer?from=7&to=8&amount=1&fail=error", 500, "Internal Server Error\n"),
            ("POST /transfer?from=7&to=8&amount=1&fail=panic", 500, "Internal Server Error\n"),
            ("POST /transfer?from=7&to=8&amount=1&fail=no", 400, "`fail` must be `error` or `panic`\n"),
            ("GET /users/7", 200, &user_json(7, 975)),
            ("GET /users/8", 200, &user_json(8, 1025)),
            ("POST /transfer/random", 200, "ok"),
        ] {
            assert_eq!(client.send(request, "").receive(), (status, body.into()), "{request}");
        }
        assert!(demo.ask("GET /users/random").1.starts_with(r#"{"id":"#));
        assert!(demo.ask("GET /join/random").1.starts_with(r#"{"id":"#));
        assert!(demo.ask("GET /stats/database").1.contains(r#""max_connections":1000"#));
        assert_eq!([demo.pool("max_size"), demo.pool("waiting")], [64, 0]);
    }
}

const SMUGGLED: &str = "POST /transfer?from=1&to=2&amount=1 HTTP/1.1\r\nHost: demo\r\n\r\n";

#[test]
fn bodies_keep_requests_and_replies_in_step() {
    for demo in ENGINES.map(Demo::start) {
        let mut client = demo.connect();
        let large = "0123456789".repeat(100_000);
        assert!(client.send("POST /echo", &large).receive() == (200, large));
        assert_eq!(client.send("POST /nowhere", SMUGGLED).receive().0, 404);
        assert_eq!(client.send("HEAD /plain", "").receive_head().0, 200);
        assert_eq!(client.send("GET /users/1", "").receive(), (200, user_json(1, 1000)));
    }
}

#[test]
fn minihttp_refuses_bodies_that_it_cannot_read() {
    let demo = Demo::start("minihttp");
    for (header, status) in [("Content-Length: many", 400), ("Transfer-Encoding: chunked", 411)] {
        let mut client = demo.connect();
        client.send_raw(&format!("POST /echo HTTP/1.1\r\nHost: test\r\n{header}\r\n\r\n{SMUGGLED}"));
        assert_eq!([client.receive().0, client.receive().0], [status, 400]);
    }
    let mut client = demo.connect();
    assert_eq!(client.send("POST /echo", &SMUGGLED.repeat(50_000)).receive().0, 413);
    assert_eq!(client.send("GET /users/1", "").receive(), (200, user_json(1, 1000)));
}
