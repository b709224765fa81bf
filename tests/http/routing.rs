//! Which handler a request reaches.

use may_swoole::http::{HandlerResult, Request, Response, Router, TestClient};

use crate::support::*;

/// A handler that answers with `name` and the route that matched.
fn named(name: &'static str) -> impl Fn(Request, Response) -> HandlerResult {
    move |request, response| Ok(response.end(format!("{name} {}", request.route().unwrap_or("-")))?)
}

fn client(router: Router) -> TestClient {
    application().router(router).test_client().unwrap()
}

#[test]
fn methods_and_paths_pick_the_handler() {
    let client = client(
        Router::new()
            .get("/users/{id}", named("show"))
            .get("/users/me", named("me"))
            .post("/users/new", named("create"))
            .delete("/users/{name}", named("remove"))
            .route(["put", "PURGE"], "/cache", named("cache"))
            .any("/hook", named("hook"))
            .get("/报表/a b", named("report"))
            .group("/shops/{shop}/", Router::new().get("/", named("shop")).patch("/files/{*path}", named("file"))),
    );
    for (line, status, text) in [
        ("GET /users/7?x=1", 200, "show /users/{id}"),
        ("GET /users/me", 200, "me /users/me"),
        ("GET /users/new", 200, "show /users/{id}"),
        ("POST /users/new", 200, "create /users/new"),
        ("DELETE /users/me", 200, "remove /users/{name}"),
        ("PUT /cache", 200, "cache /cache"),
        ("PURGE /cache", 200, "cache /cache"),
        ("OPTIONS /hook", 200, "hook /hook"),
        ("GET /%E6%8A%A5%e8%a1%a8/a%20b", 200, "report /报表/a b"),
        ("GET /shops/1", 200, "shop /shops/{shop}"),
        ("GET /shops/1/", 200, "shop /shops/{shop}"),
        ("PATCH /shops/1/files/a/b", 200, "file /shops/{shop}/files/{*path}"),
        ("GET /users/", 404, "Not Found\n"),
        ("GET /users/7/", 404, "Not Found\n"),
        // Middleware that looks at `path()` must see the same words as the router.
        ("GET /%75sers/7", 404, "Not Found\n"),
        ("GET /users%2F7", 404, "Not Found\n"),
        ("GET /cache", 405, "Method Not Allowed\n"),
    ] {
        assert_eq!(ask(&client, line), (status, text.into()), "{line}");
    }
    assert_eq!(client.put("/users/new").send().unwrap().header("allow"), Some("DELETE, GET, HEAD, POST"));
}

#[test]
fn head_is_get_without_the_body_unless_it_has_a_route() {
    let router = Router::new().get("/a", named("get")).get("/b", named("get")).route(["HEAD"], "/b", named("head"));
    let server = application().router(router).spawn().unwrap();
    let mut client = Client::to(&server);
    for (path, length) in [("/a", "6"), ("/b", "7")] {
        let reply = client.send(format!("HEAD {path} HTTP/1.1\r\nHost: test\r\n\r\n")).head();
        assert_eq!((reply.status, reply.header("content-length")), (200, Some(length)));
    }
    assert_eq!(client.get("/a").brief(), (200, "get /a"));
}

#[test]
fn parameters_are_decoded_once_and_typed() {
    let client = client(
        Router::new()
            .get("/n/{id}.json", |request, response| Ok(response.json(&request.param::<u8>("id")?)?))
            .get("/s/{*text}", |request, response| Ok(response.end(request.param::<String>("text")?)?))
            .get("/typo/{id}", |request, response| Ok(response.end(request.param::<String>("di")?)?)),
    );
    for (line, status, text) in [
        ("GET /n/%37.json", 200, "7"),
        ("GET /n/256.json", 400, "path parameter `id`: number too large to fit in target type\n"),
        ("GET /s/a%2Fb/%2541+%C3%A9%20100%", 200, "a/b/%41+é 100%"),
        ("GET /s/%FF", 400, "path parameter `text` is not UTF-8\n"),
        ("GET /typo/1", 500, "Internal Server Error\n"),
    ] {
        assert_eq!(ask(&client, line), (status, text.into()), "{line}");
    }
}

#[test]
fn on_request_takes_what_no_route_does() {
    let server = application().router(Router::new().get("/a", named("a"))).router(Router::new().get("/b", named("b")));
    let client = server.on_request(named("rest")).test_client().unwrap();
    assert_eq!(["GET /a", "GET /b", "POST /c"].map(|line| ask(&client, line).1), ["a /a", "b /b", "rest -"]);
}

#[test]
fn a_mistake_in_the_routes_fails_the_start_and_is_named() {
    let get = |path| Router::new().get(path, echo);
    for (router, expected) in [
        (get("/u/{id}").get("/u/{name}", echo), "the route GET /u/{name} conflicts with GET /u/{id}"),
        (get("/a/b").group("/a", Router::new().any("/b", echo)), "the route GET /a/b conflicts with GET /a/b"),
        (get("users"), "the route GET users must start with `/`"),
        (Router::new().group("/a", get("b")), "the route GET b must start with `/`"),
        (get(r"/u/{id:\d+}"), "`request.param`"),
        (get("/u/:id"), "write `{id}`"),
        (get("/u[/{id}]"), "add two routes"),
        (get("/u?x=1"), "query"),
        (Router::new().group("/{id}", get("/{id}")), "two parameters named `id`"),
        (get("/{*rest}/x"), "end of a route"),
        (Router::new().route(["GET, POST"], "/", echo), "\"GET, POST\" is not a method"),
        (Router::new().route([""; 0], "/", echo), "no method"),
        (Router::new().with(|_, _, next| next.run()), "`with` must follow"),
    ] {
        let error = application().router(router).spawn().err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_test_client_opens_no_port_and_runs_the_whole_server() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let events = Events::default();
    let (started, stopped) = (events.clone(), events.clone());
    let router = Router::new()
        .post("/form", |request, response| Ok(response.json(request.form()?)?))
        .post("/json", |request, response| Ok(response.json(&request.json::<Vec<u8>>()?.len())?))
        .get("/stream", |_, response| Ok((0..100).try_for_each(|_| response.write("ab"))?))
        .get("/broken", |_, response| Ok(response.write("ab").and(response.status(200)).map(drop)?));
    let client = may_swoole::http::Server::new(taken.local_addr().unwrap())
        .workers(1)
        .router(router)
        .on_worker_start(move |_, _| {
            started.add("start");
            Ok(())
        })
        .on_shutdown(move |_| {
            stopped.add("shutdown");
            Ok(())
        })
        .test_client()
        .unwrap();
    assert_eq!(client.post("/form").form([("a[b]", "é &=+")]).send().unwrap().text(), r#"{"a":{"b":"é &=+"}}"#);
    assert_eq!(client.post("/json").json(&[1, 2]).send().unwrap().json::<u8>().unwrap(), 2);
    assert_eq!(client.get("/stream").send().unwrap().text(), "ab".repeat(100));
    assert!(client.get("/broken").send().is_err());
    assert!(client.get("/").header("A", "\n").send().is_err());
    drop(client);
    events.expect(&["start", "shutdown"]);
}
