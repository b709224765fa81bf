//! WebSocket routes: their handshake, the value of each connection, and rooms.

use may_swoole::http::{ConnectionId, Cookie, Error, Router, WebSocket};

use crate::support::*;
use crate::websocket::{UPGRADE, connect, echoer};

struct User(String);

fn greeter(greeting: &'static str) -> WebSocket {
    WebSocket::new().on_open(move |connection, _| Ok(connection.push(greeting)?))
}

#[test]
fn each_route_has_its_own_callbacks_and_other_paths_have_the_servers() {
    let router = Router::new()
        .websocket("/a", greeter("a"))
        .group("/v2", Router::new().websocket("/b", greeter("b")))
        .get("/page", echo);
    let routed = application().router(router.clone()).spawn().unwrap();
    assert_eq!(connect(&routed, "/a").read().unwrap(), "a".into());
    assert_eq!(connect(&routed, "/v2/b").read().unwrap(), "b".into());
    assert_eq!(request(&routed, "GET /other", UPGRADE, "").status, 404);
    let plain = get(&routed, "/a");
    assert_eq!((plain.status, plain.header("upgrade")), (426, Some("websocket")));

    let both = server().router(router).on_open(|server, id, _| Ok(server.push(id, "any")?)).spawn().unwrap();
    for (path, greeting) in [("/a", "a"), ("/page", "any"), ("/other", "any")] {
        assert_eq!(connect(&both, path).read().unwrap(), greeting.into());
    }
}

#[test]
fn the_handshake_sets_headers_and_attaches_a_value() {
    let chat = WebSocket::on_handshake(|request, response| {
        let token = request.header("sec-websocket-protocol").ok_or(Error::with_status(401, "who are you?"))?;
        response.header("Sec-WebSocket-Protocol", token)?.cookie(Cookie::new("seen", "1"))?;
        Ok(User(format!("{token} in {}", request.param::<String>("room")?)))
    });
    let chat = chat.on_open(|connection, _| Ok(connection.push(connection.value().0.as_str())?));
    let server = application().router(Router::new().websocket("/chat/{room}", chat)).spawn().unwrap();
    assert_eq!(request(&server, "GET /chat/1", UPGRADE, "").brief(), (401, "who are you?\n"));

    let mut client = Client::to(&server);
    let reply = client
        .send(format!("GET /chat/1 HTTP/1.1\r\nHost: test\r\n{UPGRADE}Sec-WebSocket-Protocol: ada\r\n\r\n"))
        .head();
    assert_eq!(
        (reply.status, reply.header("sec-websocket-protocol"), reply.header("set-cookie")),
        (101, Some("ada"), Some("seen=1"))
    );
    let mut frame = [0; 10];
    std::io::Read::read_exact(&mut client.0, &mut frame).unwrap();
    assert_eq!(&frame, b"\x81\x08ada in 1");
    assert_eq!(server.connection_value::<User>(ConnectionId(1)).unwrap().0, "ada in 1");
}

#[test]
fn layers_middleware_and_the_error_hook_surround_every_handshake() {
    let events = Events::default();
    let server = echoer(&events)
        .router(Router::new().websocket("/route", greeter("hello")))
        .middleware(|request, response, next| {
            let refuse = |when| request.query().get(when).map_or(Ok(()), |_| Err(Error::with_status(401, when)));
            refuse("before")?;
            next.run()?;
            response.header("X-Seen", "yes")?;
            Ok(refuse("after")?)
        })
        .layer(tower_http::cors::CorsLayer::permissive())
        .on_error(|_, response, failure| Ok(response.json(&failure.status())?));
    let server = server.spawn().unwrap();
    for path in ["/route", "/other"] {
        assert_eq!(request(&server, &format!("GET {path}?before"), UPGRADE, "").brief(), (401, "401"));
        assert_eq!(request(&server, &format!("GET {path}?after"), UPGRADE, "").brief(), (401, "401"));
        let malformed = request(&server, &format!("GET {path}"), "Upgrade: websocket\r\n", "");
        assert_eq!((malformed.brief(), malformed.header("sec-websocket-version")), ((400, "400"), Some("13")));
    }
    let reply = request(&server, "GET /accepted", UPGRADE, "");
    assert_eq!((reply.status, reply.header("x-seen")), (101, Some("yes")));
    events.expect(&["open 1 /accepted", "close 1 false"]);
}

#[test]
fn what_on_handshake_finds_reaches_on_open() {
    let server = server()
        .on_handshake(|request| {
            request.set_value(User("ada".into()));
            Ok(true)
        })
        .on_open(|server, id, request| Ok(server.push(id, request.value::<User>()?.0.as_str())?));
    assert_eq!(connect(&server.spawn().unwrap(), "/").read().unwrap(), "ada".into());
}

#[test]
fn another_sites_page_cannot_connect_with_the_users_cookies() {
    let server = echoer(&Events::default())
        .router(Router::new().websocket("/route", WebSocket::on_handshake(|_, _| Ok(()))))
        .websocket_origins(["https://friend.example/"]);
    let server = server.spawn().unwrap();
    for (origin, more, status) in [
        ("https://other.example", "Cookie: a=1", 403),
        ("https://other.example", "Authorization: Basic YTpi", 403),
        ("https://ours.example.other.example", "Cookie: a=1", 403),
        ("https://sub.ours.example", "Cookie: a=1", 403),
        ("http://friend.example", "Cookie: a=1", 403),
        ("null", "Cookie: a=1", 403),
        ("https://other.example", "X: no cookies", 101),
        ("https://friend.example", "Cookie: a=1", 101),
        ("http://OURS.example:3000", "Cookie: a=1", 101),
        ("https://public.example", "Cookie: a=1\r\nX-Forwarded-Host: public.example", 101),
    ] {
        let headers = format!("Host: ours.example:9501\r\n{UPGRADE}Origin: {origin}\r\n{more}\r\n");
        for line in ["GET /route", "GET /other"] {
            assert_eq!(request(&server, line, &headers, "").status, status, "{line} {origin} {more}");
        }
    }
    assert_eq!(request(&server, "GET /", &format!("{UPGRADE}Cookie: a=1\r\n"), "").status, 101, "not a browser");
}

#[test]
fn the_servers_on_handshake_decides_on_origins_itself() {
    let server = server().on_handshake(|request| Ok(request.header("origin") == Some("https://example.com")));
    let headers = format!("{UPGRADE}Origin: https://example.com\r\nCookie: a=1\r\n");
    assert_eq!(request(&server.spawn().unwrap(), "GET /", &headers, "").status, 101);
}

#[test]
fn rooms_span_workers_and_lose_those_who_leave() {
    let chat = WebSocket::on_handshake(|request, _| Ok(request.param::<String>("room")?))
        .on_open(|connection, _| {
            connection.join(connection.value())?;
            Ok(connection.push("joined")?)
        })
        .on_message(|connection, message| Ok(connection.server().push_to_room(connection.value(), message)?))
        .on_close(|connection| {
            let farewell = format!("{} has left", connection.id());
            Ok(connection.rooms().iter().try_for_each(|room| connection.server().push_to_room(room, &*farewell))?)
        });
    let server = application().workers(2).router(Router::new().websocket("/{room}", chat)).spawn().unwrap();
    let [mut first, mut second, mut outsider] = ["/red", "/red", "/blue"].map(|path| {
        let mut socket = connect(&server, path);
        assert_eq!(socket.read().unwrap(), "joined".into());
        socket
    });
    let ids = [1, 2, 3].map(ConnectionId);
    assert_eq!(server.members("red"), ids[..2]);
    first.send("hello".into()).unwrap();
    assert_eq!([first.read().unwrap(), second.read().unwrap()], ["hello".into(), "hello".into()]);

    drop(first);
    assert_eq!(second.read().unwrap(), "1 has left".into());
    eventually(|| server.rooms(ids[0]).is_empty() && server.connection_value::<String>(ids[0]).is_none());
    assert!(server.join(ids[0], "red").is_err());

    server.join(ids[2], "red").unwrap();
    server.leave(ids[1], "red");
    assert_eq!((server.members("red"), server.rooms(ids[2])), (vec![ids[2]], vec!["blue".into(), "red".into()]));
    server.push_to_room("red", "welcome").unwrap();
    assert_eq!(outsider.read().unwrap(), "welcome".into());
}
