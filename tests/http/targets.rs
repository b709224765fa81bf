//! The request's target and its host.

use may_swoole::http::RunningServer;
use serde_json::{Value, json};

use crate::support::*;

fn printer() -> RunningServer {
    serve(|request, response| {
        Ok(response.json(&(request.decoded_path(), request.query(), str::from_utf8(request.body())?))?)
    })
}

fn parsed(reply: Reply) -> Value {
    serde_json::from_slice(&reply.body).unwrap_or_else(|_| panic!("{reply:?}"))
}

#[test]
fn every_visible_character_may_stand_unescaped_as_in_swoole() {
    let server = printer();
    let mut client = Client::to(&server);
    assert_eq!(
        parsed(client.get(r#"/?ids=["a","b"]&where=age>18"#))[1],
        json!({"ids": r#"["a","b"]"#, "where": "age>18"})
    );
    for character in ('!'..='~').chain(['é']).filter(|character| !"?&+".contains(*character)) {
        let expected = json!([format!("/a{character}z"), {"q": format!("%{character}z")}, ""]);
        assert_eq!(parsed(client.get(&format!("/a{character}z?q=%{character}z"))), expected);
    }
}

#[test]
fn the_test_client_reads_a_target_as_a_connection_does() {
    let telling = || server().on_request(|request, response| Ok(response.end(request.uri().to_string())?));
    let (server, in_memory) = (telling().spawn().unwrap(), telling().test_client().unwrap());
    let mut client = Client::to(&server);
    for character in ('!'..='~').chain(['é']) {
        let target = format!("/a{character}z?q={character}");
        assert_eq!(in_memory.get(&target).send().unwrap().text(), client.get(&target).text());
    }
}

#[test]
fn a_target_that_needs_no_escape_stays_as_sent() {
    let server = serve(|request, response| Ok(response.end(request.uri().to_string())?));
    assert_eq!(get(&server, "/\"é{}?`é{}|").text(), "/\"é{}?`é{}|");
}

#[test]
fn bodies_and_headers_that_look_like_requests_stay_as_sent_wherever_they_are_split() {
    let server = printer();
    let pieces = ["\r\n", "\n", "\r\n\r\n", "0\r\n\r\n", "GET /?<a> HTTP/1.1\r\n", "\"", "#"];
    let mut random = fastrand::Rng::with_seed(14);
    let mut client = Client::to(&server);
    for _ in 0..40 {
        let (mut stream, mut expected) = (String::new(), Vec::new());
        for _ in 0..5 {
            let chunks: Vec<_> = (0..random.usize(..5)).map(|_| random.choice(pieces).unwrap()).collect();
            let (body, end) = (chunks.concat(), random.choice(["\r\n", "\n"]).unwrap());
            let framed = if random.bool() {
                format!("Content-Length: {}{end}{end}{body}", body.len())
            } else {
                let chunks: String = chunks.iter().map(|chunk| format!("{:x}\r\n{chunk}\r\n", chunk.len())).collect();
                let trailer = random.choice(["", "X: <>\r\n"]).unwrap();
                format!("Transfer-Encoding: chunked{end}{end}{chunks}0\r\n{trailer}\r\n")
            };
            let (before, upgrade) = (end.repeat(random.usize(..2)), random.choice(["X: <>", "Upgrade: h2c"]).unwrap());
            stream += &format!("{before}POST /?q=<\"> HTTP/1.1{end}Host: test{end}{upgrade}{end}{framed}");
            expected.push(json!(["/", {"q": "<\">"}, body]));
        }
        for piece in stream.as_bytes().chunks(random.choice([1, 7, 50, 10_000]).unwrap()) {
            client.send(piece);
        }
        for expected in expected {
            assert_eq!(parsed(client.reply()), expected, "{stream:?}");
        }
    }
}

#[test]
fn a_request_has_exactly_one_sound_host() {
    let server = serve(|request, response| Ok(response.json(&request.header("host"))?));
    for (head, expected) in [
        ("/ HTTP/1.1\r\nHost: a_b.example:80", Some(r#""a_b.example:80""#)),
        ("/ HTTP/1.1\r\nHost: [::1]:80", Some(r#""[::1]:80""#)),
        ("/ HTTP/1.1\r\nHost:", Some(r#""""#)),
        ("/ HTTP/1.0", Some("null")),
        ("http://target:81/ HTTP/1.1\r\nHost: header", Some(r#""target:81""#)),
        ("http://target/ HTTP/1.0", Some(r#""target""#)),
        ("/ HTTP/1.1", None),
        ("http://target/ HTTP/1.1", None),
        ("http://user@target/ HTTP/1.1\r\nHost: a", None),
        ("/ HTTP/1.1\r\nHost: a\r\nHost: a", None),
        ("/ HTTP/1.0\r\nHost: a\r\nHost: b", None),
        ("/ HTTP/1.1\r\nHost: a, b", None),
        ("/ HTTP/1.1\r\nHost: a/b", None),
        ("/ HTTP/1.1\r\nHost: a@b", None),
        ("/ HTTP/1.1\r\nHost: a:b", None),
    ] {
        let reply = Client::to(&server).send(format!("GET {head}\r\n\r\n")).reply();
        match expected {
            Some(host) => assert_eq!(reply.brief(), (200, host), "{head}"),
            None => assert_eq!(reply.status, 400, "{head}"),
        }
    }
}
