use may_swoole::http::Server;

use crate::support::*;

fn repeater() -> Server {
    server().on_request(|request, response| {
        for (name, value) in request.query().iter() {
            response.header(name, value.as_str().unwrap_or_default())?;
        }
        Ok(response.end("x".repeat(request.path()[1..].parse()?))?)
    })
}

#[test]
fn curl_decodes_each_coding() {
    let server = repeater().spawn().unwrap();
    for coding in ["br", "gzip", "deflate"] {
        for length in [2000, 300_000] {
            let (header, target) = (format!("Accept-Encoding: {coding}"), url(&server, &format!("/{length}")));
            let output = curl(&["-i", "--compressed", "-H", &header, &target]);
            let (head, body) = output.split_once("\r\n\r\n").unwrap();
            assert!(head.contains(&format!("content-encoding: {coding}")), "{head}");
            assert!(body == "x".repeat(length));
        }
    }
}

#[test]
fn the_clients_weights_decide() {
    let server = repeater().spawn().unwrap();
    for (accepted, chosen) in [
        ("gzip, deflate, br, zstd", Some("br")),
        ("br;q=0, GZIP", Some("gzip")),
        ("br; q=0.2, gzip; q=0.8", Some("gzip")),
        ("*", Some("br")),
        ("gzip;q=0", None),
        ("identity", None),
    ] {
        let reply = request(&server, "GET /2000", &format!("Accept-Encoding: {accepted}\r\n"), "");
        assert_eq!((reply.header("content-encoding"), reply.header("vary")), (chosen, Some("accept-encoding")));
    }
}

#[test]
fn short_binary_and_encoded_bodies_are_left_alone() {
    let length = |server: Server, target: &str| {
        request(&server.spawn().unwrap(), &format!("GET {target}"), "Accept-Encoding: gzip\r\n", "").body.len()
    };
    assert_eq!(length(repeater(), "/1000"), 1000);
    assert!(length(repeater().compression_min_length(20).compression_level(9), "/1000") < 100);
    assert_eq!(length(repeater().compression(false), "/2000"), 2000);
    for header in ["content-type=image/png", "content-encoding=zstd", "cache-control=no-transform", "content-digest=x"]
    {
        assert_eq!(length(repeater(), &format!("/2000?{header}")), 2000);
    }
}

#[test]
fn a_compressed_reply_promises_no_exact_bytes() {
    let server = repeater().spawn().unwrap();
    for (accepted, tag, sent, ranges) in [
        ("gzip", "\"1\"", "W/\"1\"", None),
        ("gzip", "W/\"1\"", "W/\"1\"", None),
        ("identity", "\"1\"", "\"1\"", Some("bytes")),
    ] {
        let line = format!("GET /2000?etag={tag}&accept-ranges=bytes");
        let reply = request(&server, &line, &format!("Accept-Encoding: {accepted}\r\n"), "");
        assert_eq!((reply.header("etag"), reply.header("accept-ranges")), (Some(sent), ranges));
    }
}
