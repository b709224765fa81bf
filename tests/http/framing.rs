//! Where one message ends and the next begins.

use crate::support::*;

#[test]
fn a_post_with_40_headers_may_be_split_at_any_byte() {
    let server = server().spawn().unwrap();
    let headers: String = (0..38).map(|n| format!("H{n}: v\r\n")).collect();
    let whole = format!("POST /a HTTP/1.1\r\nHost: test\r\n{headers}Content-Length: 5\r\n\r\nhello");
    let mut client = Client::to(&server);
    for at in 1..whole.len() {
        client.send(&whole[..at]);
        std::thread::sleep(ms(1));
        assert_eq!(client.send(&whole[at..]).reply().brief(), (200, "POST /a hello"), "split at {at}");
    }
}

#[test]
fn a_chunked_post_with_an_extension_and_a_trailer_is_followed_by_the_next_request() {
    let server = server().spawn().unwrap();
    let mut client = Client::to(&server);
    client.send(
        "POST /a HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n3;ext=1\r\nhel\r\n2\r\nlo\r\n0\r\nX-Sum: 1\r\n\r\n\
         GET /b HTTP/1.1\r\nHost: test\r\n\r\n",
    );
    assert_eq!(client.reply().text(), "POST /a hello");
    assert_eq!(client.reply().text(), "GET /b ");
}

#[test]
fn expect_gets_one_interim_reply() {
    let server = server().spawn().unwrap();
    let mut client = Client::to(&server);
    assert_eq!(
        client.send("POST / HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n").head().status,
        100
    );
    client.send("h");
    std::thread::sleep(ms(20));
    assert_eq!(client.send("i").reply().brief(), (200, "POST / hi"));
}

#[test]
fn pipelined_replies_keep_their_order() {
    let server = serve(|request, response| {
        may_swoole::co::sleep(ms(request.path()[1..].parse()?))?;
        echo(request, response)
    });
    let mut client = Client::to(&server);
    let delays = [60, 0, 30, 1];
    client.send(delays.map(|delay| format!("GET /{delay} HTTP/1.1\r\nHost: test\r\n\r\n")).concat());
    for delay in delays {
        assert_eq!(client.reply().text(), format!("GET /{delay} "));
    }
}

#[test]
fn head_204_and_304_have_no_body() {
    let server = serve(|request, response| {
        response.status(request.path()[1..].parse()?)?;
        if request.query().get("stream").is_some() {
            response.write("body")?;
        }
        Ok(response.end("body")?)
    });
    let mut client = Client::to(&server);
    for (line, length) in [
        ("HEAD /200", Some("4")),
        ("GET /204", None),
        ("GET /304", None),
        ("HEAD /200?stream", None),
        ("GET /204?stream", None),
    ] {
        let head = client.send(format!("{line} HTTP/1.1\r\nHost: test\r\n\r\n")).head();
        assert_eq!(head.header("content-length"), length, "{line}");
        // A stray body would be read here in place of the status line.
        assert_eq!(client.get("/200").brief(), (200, "body"), "{line}");
    }
}

#[test]
fn a_reply_to_head_may_state_the_length_of_a_body_that_it_leaves_out() {
    let server = serve(|request, response| {
        response.header("Content-Length", "51")?;
        match request.path() {
            "/stream" => _ = response.write("piece"),
            "/failing" => return Err(may_swoole::http::Error::bad_request("no").into()),
            "/full" => response.end("four")?,
            _ => response.end("")?,
        }
        Ok(())
    });
    let mut client = Client::to(&server);
    for (line, length) in
        [("HEAD /", "51"), ("HEAD /stream", "51"), ("HEAD /full", "4"), ("HEAD /failing", "3"), ("GET /", "0")]
    {
        let head = client.send(format!("{line} HTTP/1.1\r\nHost: test\r\n\r\n")).head();
        assert_eq!(head.all("content-length"), [length], "{line}");
    }
}

#[test]
fn a_handler_cannot_misstate_the_length_but_can_close() {
    let server = serve(|_, response| {
        response.header("Content-Length", "1")?.header("Transfer-Encoding", "chunked")?;
        Ok(response.header("Connection", "close")?.end("four")?)
    });
    let mut client = Client::to(&server);
    let reply = client.get("/");
    assert_eq!((reply.text(), reply.header("transfer-encoding")), ("four", None));
    assert_eq!(client.rest(), "");
}

#[test]
fn a_client_that_half_closes_gets_its_reply() {
    let gate = Gate::new();
    let server = serve(gate.handler());
    let mut client = Client::to(&server);
    client.ask("/held").0.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    eventually(|| server.stats().concurrency == 1);
    gate.open();
    assert_eq!(client.reply().status, 200);
}

#[test]
fn garbage_gets_a_400() {
    let server = server().spawn().unwrap();
    for garbage in [
        "\u{1}\u{2} nonsense\r\n\r\n",
        "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "POST / HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    ] {
        let mut client = Client::to(&server);
        assert_eq!(client.send(garbage).reply().status, 400, "{garbage:?}");
        assert_eq!(client.rest(), "");
    }
}

#[test]
fn a_coding_other_than_chunked_is_refused() {
    let server = server().spawn().unwrap();
    for (codings, status) in [
        ("Chunked", 200),
        ("gzip, chunked", 501),
        ("gzip\r\nTransfer-Encoding: chunked", 501),
        ("chunked, chunked", 400),
        ("chunked, gzip", 400),
    ] {
        let whole = format!("POST / HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: {codings}\r\n\r\n1\r\nx\r\n0\r\n\r\n");
        assert_eq!(Client::to(&server).send(whole).reply().status, status, "{codings}");
    }
}
