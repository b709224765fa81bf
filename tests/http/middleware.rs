//! What runs around a handler: middleware in its coroutine, and tower layers outside it.

use may_swoole::co;
use may_swoole::http::{Error, HandlerResult, Next, Request, Response, Router};
use tower_http::cors::CorsLayer;
use tower_http::request_id::{MakeRequestUuid, RequestId, SetRequestIdLayer};

use crate::support::*;

/// Puts `name` and brackets around the body.
fn wrap(name: &'static str) -> impl Fn(&Request, &Response, Next) -> HandlerResult {
    move |_, response, next| {
        next.run()?;
        co::sleep(ms(1))?;
        Ok(response.end(format!("{name}({})", str::from_utf8(&response.body().unwrap())?))?)
    }
}

fn hello(_: Request, response: Response) -> HandlerResult {
    Ok(response.end("hello")?)
}

#[test]
fn middleware_nests_from_the_server_to_the_route() {
    let inner = Router::new().get("/a", hello).with(wrap("r1")).with(wrap("r2")).get("/b", hello).middleware(wrap("g"));
    let router = Router::new().group("/g", inner).with(wrap("w")).get("/c", hello);
    let server = application().middleware(wrap("s1")).router(router).middleware(wrap("s2"));
    let client = server.on_request(hello).test_client().unwrap();
    assert_eq!(
        ["GET /g/a", "GET /g/b", "GET /c", "GET /other"].map(|line| ask(&client, line).1),
        ["s1(s2(w(g(r1(r2(hello))))))", "s1(s2(w(g(hello))))", "s1(s2(hello))", "s1(s2(hello))"]
    );
}

#[test]
fn middleware_answers_early_or_hands_on_a_value() {
    struct User(String);
    let name = |request: Request, response: Response| Ok(response.end(request.value::<User>()?.0.clone())?);
    let router = Router::new().get("/unguarded", name).get("/", name).with(|request, response, next| {
        let Some(user) = request.header("user") else { return Ok(response.redirect("/login")?) };
        request.set_value(User("replaced".into()));
        request.set_value(7);
        request.set_value(User(user.into()));
        next.run()
    });
    let client = application().router(router).test_client().unwrap();
    assert_eq!(client.get("/").header("user", "ada").send().unwrap().text(), "ada");
    assert_eq!(["GET /", "GET /unguarded"].map(|line| ask(&client, line).0), [302, 500]);
}

#[test]
fn the_reply_waits_for_middleware_but_not_for_a_defer() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = application().on_request(move |_, response| {
        let held = held.clone();
        co::defer(move || held.pass().unwrap());
        response.status(201)?.end("<b>")?;
        assert!(response.end("twice").is_err());
        Ok(co::sleep(ms(1))?)
    });
    let server = server.middleware(|_, response, next| {
        next.run()?;
        let seen = (response.status_code(), response.header_value("content-type"), response.headers_sent());
        Ok(response.status(202)?.json(&seen)?)
    });
    let server = server.spawn().unwrap();
    let reply = get(&server, "/");
    assert_eq!(reply.brief(), (202, r#"[201,"text/html; charset=utf-8",false]"#));
    assert_eq!(reply.header("content-type"), Some("application/json"));
    gate.open();
}

#[test]
fn middleware_sees_failures_and_its_own_replace_the_reply() {
    let router = Router::new()
        .get("/panic", |_, _| panic!("secret"))
        .with(|_, response, next| next.run().or_else(|_| Ok(response.end("recovered")?)))
        .get("/commit", |_, response| Ok(response.header("X-Order", "1")?.end("saved")?))
        .with(|_, _, next| next.run().and(Err(Error::with_status(409, "not saved").into())))
        .get("/forgets", hello)
        .with(|_, _, _| Ok(()));
    let server = application().router(router).middleware(|_, response, next| {
        response.header("X-Before", "1")?;
        let outcome = next.run();
        response.header("X-After", response.status_code().to_string())?;
        outcome
    });
    let client = server.test_client().unwrap();
    for (path, status, text, seen) in [
        ("/panic", 500, "recovered", "500"),
        ("/commit", 409, "not saved\n", "409"),
        ("/nowhere", 404, "Not Found\n", "404"),
        ("/forgets", 500, "Internal Server Error\n", "200"),
    ] {
        let reply = client.get(path).send().unwrap();
        assert_eq!((reply.status(), &*reply.text()), (status, text));
        assert_eq!(["x-before", "x-after", "x-order"].map(|name| reply.header(name)), [Some("1"), Some(seen), None]);
    }
}

#[test]
fn streams_and_late_answers_pass_through_middleware() {
    let gate = Gate::new();
    let held = gate.clone();
    let router = Router::new()
        .get("/stream", move |_, response| {
            response.write("first")?;
            held.pass()?;
            Ok(response.write("second")?)
        })
        .get("/late", |_, response| {
            co::go(move || co::sleep(ms(1)).map(|()| response.end("late").unwrap()))?.detach();
            Ok(())
        });
    let server = application().router(router).middleware(|_, response, next| {
        next.run()?;
        Ok(response.header("X-After", "1").map(drop)?)
    });
    let server = server.spawn().unwrap();
    let mut client = Client::to(&server);
    client.ask("/stream").head();
    assert_eq!(client.chunk().unwrap(), b"first");
    gate.open();
    // The header that came too late does not break a stream that is whole.
    assert_eq!([client.chunk(), client.chunk()], [Some(b"second".into()), None]);
    let reply = client.get("/late");
    assert_eq!((reply.text(), reply.header("x-after")), ("late", Some("1")));
}

#[test]
fn tower_layers_wrap_every_reply() {
    let router = Router::new().post("/id", |request, response| {
        let id = request.value::<RequestId>()?.header_value().to_str()?;
        Ok(response.end(format!("{} {}", id.len(), request.body().len()))?)
    });
    let server = application()
        .max_body_size(10)
        .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
        .layer(CorsLayer::permissive())
        // It changes the type of the reply's body.
        .layer(tower_http::map_response_body::MapResponseBodyLayer::new(Box::new))
        .router(router)
        .spawn()
        .unwrap();
    for (line, body, status, text) in [
        ("POST /id", "abc", 200, "36 3"),
        ("OPTIONS /id", "", 200, ""),
        ("POST /nowhere", "", 404, "Not Found\n"),
        ("POST /id", "far too long", 413, "the body is larger than 10 bytes\n"),
    ] {
        let reply = request(&server, line, "Origin: http://shop.example\r\n", body);
        assert_eq!((reply.brief(), reply.header("access-control-allow-origin")), ((status, text), Some("*")));
        assert_eq!(reply.header("content-length"), Some(&*text.len().to_string()));
    }
    assert_eq!(Vec::from_iter(server.stats().routes.iter().map(|route| route.count)), [2, 2]);
}
