//! What the server tells of its requests: counts by route, and who sent them.

use may_swoole::co;
use may_swoole::http::{Error, Router, Server};

use crate::support::*;

#[test]
fn each_route_has_its_counts_and_latency_over_all_workers() {
    let router = Router::new().get("/users/{id}", |request, response| match request.param("id")? {
        0 => Err(Error::with_status(502, "down").into()),
        millis => Ok(co::sleep(ms(millis)).map(|()| response.end(""))??),
    });
    let server = application().workers(2).router(router).spawn().unwrap();
    let mut clients = [Client::to(&server), Client::to(&server)];
    for (n, target) in ["/users/30", "/users/30", "/users/30", "/users/0", "/users/x", "/a", "/b"].iter().enumerate() {
        clients[n % 2].get(target);
    }
    let stats = server.stats();
    let rows = stats.routes.iter().map(|r| (&*r.method, &*r.route, r.count, r.client_errors, r.server_errors));
    assert_eq!(Vec::from_iter(rows), [("*", "*", 2, 2, 0), ("GET", "/users/{id}", 5, 1, 1)]);
    assert!(stats.routes[1].mean >= ms(18) && stats.routes[1].p50 >= ms(25), "{stats:?}");

    let text = stats.prometheus();
    for line in [
        r#"may_swoole_http_requests_total{method="GET",route="/users/{id}",status="2xx"} 3"#,
        r#"may_swoole_http_requests_total{method="*",route="*",status="4xx"} 2"#,
        r#"may_swoole_http_request_duration_seconds_bucket{method="GET",route="/users/{id}",le="+Inf"} 5"#,
        "may_swoole_server_connections 2",
    ] {
        assert!(text.lines().any(|found| found == line), "{text}");
    }
}

fn telling_the_client(server: Server) -> Server {
    server.on_request(|request, response| Ok(response.end(request.client_ip().to_string())?))
}

#[test]
fn only_trusted_proxies_can_name_the_client() {
    let server = telling_the_client(application()).trusted_proxies(["10.0.0.0/8", "::1", "unix"]);
    let client = server.test_client().unwrap();
    let cases: [(&str, &[&[u8]], &str); 10] = [
        ("192.0.2.1:1", &[b"198.51.100.1"], "192.0.2.1"),
        ("10.0.0.1:1", &[], "10.0.0.1"),
        ("10.0.0.1:1", &[b"10.0.0.9, 198.51.100.1,192.0.2.7 , 10.0.0.2"], "192.0.2.7"),
        ("10.0.0.1:1", &[b"198.51.100.1", b"192.0.2.7:4711", b"10.0.0.2"], "192.0.2.7"),
        ("10.0.0.1:1", &[b"\xff\", 192.0.2.7"], "192.0.2.7"),
        ("10.0.0.1:1", &[b"198.51.100.1, unknown"], "10.0.0.1"),
        ("10.0.0.1:1", &[b"198.51.100.1, 0.0.0.0"], "10.0.0.1"),
        ("[::1]:1", &[b"[2001:db8::1]:443, ::ffff:10.0.0.2"], "2001:db8::1"),
        ("[::ffff:10.0.0.1]:1", &[b"10.0.0.3"], "10.0.0.3"),
        ("0.0.0.0:0", &[b"192.0.2.7"], "192.0.2.7"),
    ];
    for (peer, lines, expected) in cases {
        let request = client.get("/").remote_addr(peer.parse().unwrap()).header("X-Real-IP", "198.51.100.2");
        let request = lines.iter().fold(request, |request, line| request.header("X-Forwarded-For", line));
        assert_eq!(request.send().unwrap().text(), expected, "{peer} {lines:?}");
    }
}

#[test]
fn the_header_can_be_another_and_no_proxy_is_trusted_by_default() {
    let headers = "X-Forwarded-For: 192.0.2.1\r\nForwarded: for=192.0.2.2, proto=https;For=\"[2001:db8::2]\"\r\n";
    for (server, expected) in [
        (application(), "127.0.0.1"),
        (application().trusted_proxies(["127.0.0.1"]).client_ip_header("Forwarded"), "2001:db8::2"),
    ] {
        assert_eq!(request(&telling_the_client(server).spawn().unwrap(), "GET /", headers, "").text(), expected);
    }
    let error = application().trusted_proxies(["proxy.example"]).spawn().err().unwrap();
    assert!(error.to_string().contains("\"proxy.example\" is no address"), "{error}");
}

#[test]
fn text_that_a_proxy_quotes_cannot_name_the_client() {
    let server = telling_the_client(application()).trusted_proxies(["127.0.0.1"]).client_ip_header("Forwarded");
    let client = server.test_client().unwrap();
    for line in [
        r#"for=192.0.2.7;host="a,for=198.51.100.1;""#,
        r#"host="a;for=198.51.100.1;";for=192.0.2.7"#,
        r#"for=192.0.2.7;host="\",for=198.51.100.1;\\""#,
        r#"for=198.51.100.1;x=", for=192.0.2.7;host="a""#,
        r#"for=192.0.2.7;host="a,b", for=127.0.0.1;host="a,b""#,
    ] {
        assert_eq!(client.get("/").header("Forwarded", line).send().unwrap().text(), "192.0.2.7", "{line}");
    }
}
