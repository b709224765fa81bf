//! Handlers that fail, and clients that leave.

use may_swoole::co;

use crate::support::*;

#[test]
fn an_error_or_a_panic_is_a_bare_500_for_that_request_after_which_defers_run() {
    let (gate, events) = (Gate::new(), Events::default());
    let (log, healthy) = (events.clone(), gate.handler());
    let server = serve(move |request, response| {
        if request.path() == "/held" {
            return healthy(request, response);
        }
        let (log, path) = (log.clone(), request.path().to_owned());
        co::defer(move || log.add(path));
        response.status(201)?.header("X-Secret", "1")?;
        match request.path() {
            "/error" => Err("secret".into()),
            "/panic" => panic!("secret"),
            _ => {
                co::go::<()>(move || {
                    let _response = response;
                    if request.path() == "/child" {
                        co::sleep(ms(1)).unwrap();
                    }
                    panic!("secret")
                })?
                .detach();
                Ok(())
            }
        }
    });
    let (mut bystander, mut client) = (Client::to(&server), Client::to(&server));
    bystander.ask("/held");
    eventually(|| server.stats().concurrency == 1);
    for path in ["/error", "/panic", "/child", "/eager-child"] {
        let reply = client.get(path);
        assert_eq!((reply.brief(), reply.header("x-secret")), ((500, "Internal Server Error\n"), None), "{path}");
    }
    events.expect(&["/error", "/panic", "/child", "/eager-child"]);
    gate.open();
    assert_eq!(bystander.reply().status, 200);
}

#[test]
fn a_stream_whose_handler_fails_does_not_look_whole() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = serve(move |_, response| {
        response.write("half")?;
        held.pass()?;
        Err("no more".into())
    });
    let mut client = Client::to(&server);
    client.ask("/").head();
    assert_eq!(client.chunk().unwrap(), b"half");
    gate.open();
    assert_eq!(client.rest(), "");

    let mut old_client = Client::to(&server);
    old_client.send("GET / HTTP/1.0\r\n\r\n");
    let end = std::io::Read::read_to_end(&mut old_client.0, &mut Vec::new());
    assert_eq!(end.unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
}

#[test]
fn a_client_that_leaves_does_not_cancel_its_handler() {
    let (gate, events) = (Gate::new(), Events::default());
    let (held, log) = (gate.clone(), events.clone());
    let server = serve(move |_, response| {
        held.pass()?;
        response.end("for nobody")?;
        co::sleep(ms(20))?;
        log.add("finished");
        Ok(())
    });
    Client::to(&server).ask("/");
    eventually(|| server.stats().concurrency == 1);
    gate.open();
    events.expect(&["finished"]);
    eventually(|| server.stats().connection_num == 0);
}

#[test]
fn each_of_many_handlers_keeps_its_own_context() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = server().workers(2).on_request(move |request, response| {
        co::context().unwrap().insert(request.path().to_owned());
        let thread = std::thread::current().id();
        held.pass()?;
        for _ in 0..10 {
            co::sleep(ms(0))?;
            assert_eq!(std::thread::current().id(), thread);
        }
        Ok(response.end(co::context().unwrap().get::<String>().unwrap().to_string())?)
    });
    let server = server.spawn().unwrap();
    let mut clients: Vec<_> = (0..1000).map(|_| Client::to(&server)).collect();
    for (n, client) in clients.iter_mut().enumerate() {
        client.ask(&format!("/{n}"));
    }
    eventually(|| server.stats().concurrency == 1000);
    gate.open();
    for (n, client) in clients.iter_mut().enumerate() {
        assert_eq!(client.reply().text(), format!("/{n}"));
    }
}
