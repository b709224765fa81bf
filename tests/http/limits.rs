//! Input past a limit is refused without waiting for the rest of it.

use crate::support::*;

#[test]
fn too_many_or_too_large_headers_get_a_431() {
    let headers = |count| (2..count).map(|n| format!("H{n}: v\r\n")).collect::<String>();
    for (server, limit) in [(server(), 100), (server().max_headers(20), 20), (server().max_headers(200), 200)] {
        let server = server.spawn().unwrap();
        assert_eq!(request(&server, "POST /", &headers(limit), "").status, 200);
        assert_eq!(request(&server, "POST /", &headers(limit + 1), "").status, 431);
    }
    let server = server().spawn().unwrap();
    let unfinished = |size| format!("GET / HTTP/1.1\r\nHost: test\r\nBig: {}", "x".repeat(size));
    assert_eq!(Client::to(&server).send(unfinished(60 << 10)).send("\r\n\r\n").reply().status, 200);
    assert_eq!(Client::to(&server).send(unfinished(65 << 10)).reply().status, 431);
}

#[test]
fn a_large_body_gets_a_413() {
    let server = server().spawn().unwrap();
    assert_eq!(request(&server, "POST /", "", vec![0; 2 << 20]).status, 200);
    for expect in ["", "Expect: 100-continue\r\n"] {
        let mut client = Client::to(&server);
        let reply =
            client.send(format!("POST / HTTP/1.1\r\nHost: test\r\n{expect}Content-Length: 2097153\r\n\r\n")).reply();
        assert_eq!(reply.brief(), (413, "the body is larger than 2097152 bytes\n"));
        assert_eq!(client.rest(), "");
    }
}

#[test]
fn a_chunked_body_is_refused_as_it_passes_the_limit() {
    let server = server().max_body_size(10).spawn().unwrap();
    let unfinished = "POST / HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nabcdef\r\n5\r\nghijk\r\n";
    assert_eq!(Client::to(&server).send(unfinished).reply().status, 413);
}

#[test]
fn a_client_that_sends_all_before_reading_still_sees_its_413() {
    let server = server().max_body_size(10).spawn().unwrap();
    assert_eq!(request(&server, "POST /", "", vec![0; 1 << 20]).status, 413);
}

#[test]
fn too_many_or_too_deep_fields_get_a_400() {
    let server =
        serve(|request, response| Ok(response.json(&(request.query(), request.cookies(), request.form()?))?));
    let replies = |fields: Vec<String>| {
        [
            get(&server, &format!("/?{}", fields.join("&"))),
            request(&server, "GET /", &format!("Cookie: {}\r\n", fields.join("; ")), ""),
            request(&server, "POST /", FORM, fields.join("&")),
        ]
    };
    let many = |count| (0..count).map(|n| format!("f{n}=1")).collect();
    let deep = |depth| vec![format!("a{}=1", "[]".repeat(depth))];
    assert_eq!(replies(many(1000)).map(|reply| reply.status), [200; 3]);
    assert_eq!(replies(deep(64)).map(|reply| reply.status), [200; 3]);
    for (reply, source) in replies(many(1001)).iter().zip(["query", "cookies", "form"]) {
        assert_eq!(reply.brief(), (400, &*format!("more than 1000 fields in the {source}\n")));
    }
    assert_eq!(replies(deep(65)).map(|reply| reply.status), [400; 3]);
    assert_eq!(request(&server, "POST /", FORM, format!("a{}", "%5B%5D".repeat(300_000))).status, 400);
}

#[test]
fn a_slow_request_gets_a_408_however_it_trickles() {
    let server = server().request_timeout(ms(2000)).spawn().unwrap();
    let mut slow_body = Client::to(&server);
    assert_eq!(slow_body.send("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 9\r\n\r\nabc").reply().status, 408);
    assert_eq!(Client::to(&server).rest(), "", "a connection that never speaks is closed");

    let mut trickler = Client::to(&server);
    trickler.send("GET / HTTP/1.1\r\nHost: test\r\nSlow: ");
    let mut stream = trickler.0.get_ref().try_clone().unwrap();
    std::thread::spawn(move || {
        while std::io::Write::write_all(&mut stream, b"x").is_ok() {
            std::thread::sleep(ms(20));
        }
    });
    assert_eq!(trickler.reply().status, 408);
}

#[test]
fn the_request_timeout_spares_idle_connections_and_slow_handlers() {
    let gate = Gate::new();
    let server = server().request_timeout(ms(1000)).on_request(gate.handler()).spawn().unwrap();
    let mut idle = Client::to(&server);
    idle.get("/");
    let mut waiting = Client::to(&server);
    waiting.ask("/held");
    std::thread::sleep(ms(1500));
    gate.open();
    assert_eq!([waiting.reply().status, idle.get("/").status], [200; 2]);
    assert_eq!(idle.send("GET / HT").reply().status, 408);
}

#[test]
fn the_idle_timeout_closes_a_connection_but_not_under_its_handler() {
    let gate = Gate::new();
    let server = server().idle_timeout(ms(100)).on_request(gate.handler()).spawn().unwrap();
    let (mut idle, mut waiting) = (Client::to(&server), Client::to(&server));
    waiting.ask("/held");
    idle.get("/");
    assert_eq!(idle.rest(), "");
    gate.open();
    assert_eq!(waiting.reply().status, 200);
}

#[test]
fn the_idle_timeout_spares_a_slow_download() {
    let server = server().idle_timeout(ms(50)).on_request(|_, response| Ok(response.end(vec![7; 32 << 20])?));
    let server = server.spawn().unwrap();
    let mut client = Client::to(&server);
    client.ask("/");
    std::thread::sleep(ms(400));
    assert_eq!(client.reply().body.len(), 32 << 20);
}

#[test]
fn past_max_concurrency_is_a_503() {
    let gate = Gate::new();
    let server = server().workers(2).max_concurrency(1).on_request(gate.handler()).spawn().unwrap();
    let mut first = Client::to(&server);
    first.ask("/held");
    eventually(|| server.stats().concurrency == 1);
    assert_eq!(get(&server, "/").status, 503);
    gate.open();
    assert_eq!(first.reply().status, 200);
    assert_eq!(first.get("/").status, 200);
}

#[test]
fn past_worker_max_concurrency_requests_wait() {
    let gate = Gate::new();
    let server = server().worker_max_concurrency(2).on_request(gate.handler()).spawn().unwrap();
    let mut clients: Vec<_> = (0..5).map(|_| Client::to(&server)).collect();
    clients.iter_mut().for_each(|client| _ = client.ask("/held"));
    eventually(|| server.stats().request_count == 5);
    assert_eq!(server.stats().concurrency, 2);
    gate.open();
    assert!(clients.iter_mut().all(|client| client.reply().status == 200));
}

#[test]
fn past_max_connections_a_connection_is_closed_if_none_is_idle() {
    let gate = Gate::new();
    let server = server().max_connections(1).on_request(gate.handler()).spawn().unwrap();
    let mut first = Client::to(&server);
    first.ask("/held");
    eventually(|| server.stats().concurrency == 1);
    assert_eq!(Client::to(&server).rest(), "");
    assert_eq!(server.stats().abort_count, 1);
    gate.open();
    assert_eq!(first.reply().status, 200);
}

#[test]
fn at_max_connections_the_longest_idle_makes_room() {
    let gate = Gate::new();
    let server = server().max_connections(4).on_request(gate.handler()).spawn().unwrap();
    let [mut busy, mut first, mut second, mut third] = std::array::from_fn(|_| Client::to(&server));
    busy.ask("/held");
    for client in [&mut third, &mut second, &mut first] {
        client.get("/");
    }
    let mut newcomer = Client::to(&server);
    assert_eq!((newcomer.get("/").status, third.rest().as_str()), (200, ""));
    eventually(|| server.stats().connection_num == 4);
    second.get("/");
    // The worker notes that `second` is idle again before it serves another.
    newcomer.get("/");
    assert_eq!((get(&server, "/").status, first.rest().as_str()), (200, ""));
    gate.open();
    assert_eq!([busy.reply().status, second.get("/").status, newcomer.get("/").status], [200; 3]);
    assert_eq!(server.stats().abort_count, 0);
}

#[test]
fn a_connection_that_never_speaks_makes_room_too() {
    let server = server().max_connections(1).request_timeout(AGES * 10).spawn().unwrap();
    let mut silent = Client::to(&server);
    eventually(|| Client::to(&server).send("GET / HTTP/1.0\r\n\r\n").rest().ends_with("GET / "));
    assert_eq!(silent.rest(), "");
}
