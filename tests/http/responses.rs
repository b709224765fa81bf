use std::time::{Duration, UNIX_EPOCH};

use may_swoole::co;
use may_swoole::http::{Cookie, ErrorKind, SameSite};

use crate::support::*;

#[test]
fn a_header_replaces_and_a_list_or_cookies_give_separate_lines() {
    let server = serve(|_, response| {
        response.status(418)?.header("X-One", "old")?.header("x-one", "new")?;
        response.header("X-Many", "old")?.header_values("X-Many", ["a", "b"])?;
        response.header("X-None", "old")?.header_values("X-None", [""; 0])?;
        Ok(response.cookie(Cookie::new("a", "1"))?.cookie(Cookie::new("b", "2"))?.end("tea")?)
    });
    let reply = get(&server, "/");
    assert_eq!(reply.brief(), (418, "tea"));
    assert_eq!(reply.all("x-one"), ["new"]);
    assert_eq!(reply.all("x-many"), ["a", "b"]);
    assert_eq!(reply.header("x-none"), None);
    assert_eq!(reply.all("set-cookie"), ["a=1", "b=2"]);
    assert_eq!(reply.all("content-type"), ["text/html; charset=utf-8"]);
}

#[test]
fn nothing_can_break_out_of_a_header() {
    let server = serve(|_, response| {
        let refusals = [
            response.header("X", "a\r\nEvil: 1").err(),
            response.header("X", "a\nb").err(),
            response.header("X", "a\rb").err(),
            response.header("X: 1\r\nEvil", "1").err(),
            response.redirect("/\r\nEvil: 1").err(),
            response.cookie(Cookie::raw("a", "1; Domain=evil")).err(),
            response.cookie(Cookie::new("a=b", "1")).err(),
            response.cookie(Cookie::new("a", "1").path("/; Secure")).err(),
            response.status(101).err(),
            response.status(1000).err(),
        ];
        Ok(response.json(&refusals.map(|error| error.is_some_and(|error| error.kind() == ErrorKind::InvalidReply)))?)
    });
    let reply = get(&server, "/");
    assert_eq!(serde_json::from_slice::<[bool; 10]>(&reply.body).unwrap(), [true; 10]);
    let names: Vec<_> = reply.headers.iter().map(|(name, _)| name).collect();
    assert_eq!((reply.status, names.len()), (200, 3), "{names:?}");
    assert_eq!(reply.header("content-type"), Some("application/json"));
}

#[test]
fn a_cookie_comes_back_as_it_was_set() {
    const VALUE: &str = "a b+c;d=é\"%41\r\n";
    let server = serve(|request, response| {
        response.cookie(Cookie::new("v", VALUE))?;
        Ok(response.end(request.cookies().get("v").unwrap_or_default().to_owned())?)
    });
    let line = format!("Cookie: {}\r\n", get(&server, "/").header("set-cookie").unwrap());
    assert_eq!(request(&server, "GET /", &line, "").text(), VALUE);
}

#[test]
fn cookies_have_attributes_and_an_empty_one_is_deleted() {
    let server = serve(|_, response| {
        let cookie = Cookie::new("id", "7").path("/").domain("example.com").secure().http_only();
        let cookie = cookie.same_site(SameSite::Lax).max_age(Duration::from_secs(60));
        response.cookie(cookie.expires(UNIX_EPOCH + Duration::from_secs(2_000_000_000)))?;
        Ok(response.cookie(Cookie::new("old", ""))?.end("")?)
    });
    let reply = get(&server, "/");
    let lines = reply.all("set-cookie");
    assert_eq!(
        lines[0],
        "id=7; HttpOnly; SameSite=Lax; Secure; Path=/; Domain=example.com; Max-Age=60; \
         Expires=Wed, 18 May 2033 03:33:20 GMT"
    );
    assert!(lines[1].starts_with("old=; Max-Age=0; Expires="), "{lines:?}");
}

#[test]
fn a_redirect_is_302_unless_told_otherwise() {
    let server = serve(|request, response| Ok(response.status(request.path()[1..].parse()?)?.redirect("/there")?));
    for (set, sent) in [("/200", 302), ("/301", 301)] {
        let reply = get(&server, set);
        assert_eq!((reply.status, reply.header("location")), (sent, Some("/there")));
    }
}

#[test]
fn a_handler_goes_on_after_end_but_cannot_send_more() {
    let (gate, events) = (Gate::new(), Events::default());
    let (held, log) = (gate.clone(), events.clone());
    let server = serve(move |_, response| {
        response.end("early")?;
        held.pass()?;
        let late = [response.end("x").err(), response.write("x").err(), response.header("a", "b").err()];
        assert!(late.into_iter().all(|error| error.unwrap().kind() == ErrorKind::AlreadySent));
        log.add(response.is_writable());
        Ok(())
    });
    let mut client = Client::to(&server);
    assert_eq!([client.get("/").text(), client.get("/").text()], ["early"; 2]);
    gate.open();
    events.expect(&["false", "false"]);
}

#[test]
fn another_coroutine_or_thread_may_answer_later() {
    let server = serve(|request, response| {
        let answer = move || {
            co::sleep(ms(10)).unwrap();
            response.end("later").unwrap();
        };
        if request.path() == "/thread" {
            std::thread::spawn(answer);
        } else {
            co::go(answer)?.detach();
        }
        Ok(())
    });
    assert_eq!([get(&server, "/").text(), get(&server, "/thread").text()], ["later"; 2]);
}

#[test]
fn without_end_the_reply_is_a_500_or_the_status_that_was_set() {
    let server = serve(|request, response| {
        match request.path() {
            "/status" => drop(response.status(201)?),
            "/stream" => response.write("part")?,
            _ => {}
        }
        Ok(())
    });
    assert_eq!(get(&server, "/").brief(), (500, "Internal Server Error\n"));
    assert_eq!(get(&server, "/status").brief(), (201, ""));
    assert_eq!(get(&server, "/stream").brief(), (200, "part"));
}

#[test]
fn sendfile_sends_a_file_or_part_of_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data.png");
    let contents: Vec<u8> = (0..400_000_u32).map(|n| (n % 251) as u8).collect();
    std::fs::write(&path, &contents).unwrap();
    let server = serve(move |request, response| {
        let sent = match request.path() {
            "/whole" => response.sendfile(&path),
            "/part" => response.sendfile_range(&path, 10..20),
            "/beyond" => response.sendfile_range(&path, 10..400_001),
            "/folder" => response.sendfile(path.parent().unwrap()),
            _ => response.sendfile(path.with_extension("missing")),
        };
        Ok(sent.or_else(|error| response.status(404)?.end(format!("{:?}", error.kind())))?)
    });
    let whole = get(&server, "/whole");
    assert!(whole.body == contents && whole.header("content-type") == Some("image/png"));
    assert_eq!(get(&server, "/part").body, contents[10..20]);
    for target in ["/beyond", "/folder", "/missing"] {
        assert_eq!(get(&server, target).brief(), (404, "File"));
    }
}

#[test]
fn headers_redirects_and_cookies_may_hold_any_text() {
    let server = serve(|_, response| {
        response.header("Content-Disposition", "attachment; filename=\"报表.csv\"")?.header_values("X-A", ["é"])?;
        Ok(response.cookie(Cookie::raw("名", "值").path("/报表"))?.redirect("/报表?q=é")?)
    });
    let reply = get(&server, "/");
    assert_eq!(
        ["content-disposition", "x-a", "set-cookie", "location"].map(|name| reply.header(name).unwrap_or("none")),
        ["attachment; filename=\"报表.csv\"", "é", "名=值; Path=/报表", "/报表?q=é"]
    );
}
