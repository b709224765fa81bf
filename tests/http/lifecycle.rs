//! Starting and stopping, from within the process.

use std::net::TcpStream;

use may_swoole::co;
use may_swoole::http::Server;

use crate::support::*;

fn start_error(server: Server) -> String {
    format!("{:?}", server.spawn().err().expect("the server started"))
}

#[test]
fn a_server_that_cannot_start_says_why_in_one_line() {
    let first = server().spawn().unwrap();
    let address = first.local_addr();
    assert!(
        start_error(Server::new(address)).starts_with(&format!("cannot listen on {address}: Address already in use"))
    );
    assert_eq!(
        start_error(Server::new("9501")),
        "cannot listen on 9501: expected a host and a port, such as 127.0.0.1:9501"
    );
    assert_eq!(start_error(server().workers(0)), "workers is 0, but must be in 1..=4096");
    assert_eq!(start_error(server().on_start(|_| Err("no config".into()))), "on_start: no config");
    let failing = server().workers(2).on_worker_start(|_, id| if id == 1 { panic!("no cache") } else { Ok(()) });
    assert_eq!(start_error(failing), "on_worker_start: panicked: no cache");
}

#[test]
fn no_request_is_served_before_worker_start_ends() {
    let (gate, events) = (Gate::new(), Events::default());
    let (held, started, served) = (gate.clone(), events.clone(), events.clone());
    let (report, address) = std::sync::mpsc::channel();
    let server = server()
        .on_worker_start(move |server, _| {
            report.send(server.local_addr())?;
            held.pass()?;
            started.add("started");
            Ok(())
        })
        .on_request(move |request, response| {
            served.add("served");
            echo(request, response)
        });
    let starting = std::thread::spawn(|| server.spawn().unwrap());
    let mut client = Client::at(address.recv().unwrap());
    client.ask("/");
    std::thread::sleep(ms(100));
    gate.open();
    assert_eq!(client.reply().status, 200);
    events.expect(&["started", "served"]);
    starting.join().unwrap().stop().unwrap();
}

#[test]
fn connections_spread_evenly_and_are_counted() {
    let server = server().workers(3).on_request(|request, response| Ok(response.json(&request.worker_id())?));
    let server = server.spawn().unwrap();
    let mut clients: Vec<_> = (0..30).map(|_| Client::to(&server)).collect();
    let mut served = [0; 3];
    for client in &mut clients {
        served[client.get("/").text().parse::<usize>().unwrap()] += 1;
    }
    assert_eq!(served, [10; 3]);
    let stats = server.stats();
    assert_eq!((stats.worker_connection_num, stats.accept_count, stats.request_count), (vec![10; 3], 30, 30));
    drop(clients);
    eventually(|| server.stats().close_count == 30);
}

#[test]
fn a_stop_finishes_requests_and_their_children_before_the_callbacks() {
    let (gate, events) = (Gate::new(), Events::default());
    let note = |event: &'static str| {
        let events = events.clone();
        move || co::sleep(ms(10)).map(|()| events.add(event)).map_err(Into::into)
    };
    let (before, child, worker_stop, shutdown) = (note("before"), note("child"), note("worker"), note("shutdown"));
    let held = gate.handler();
    let server = server()
        .workers(2)
        // A timer that never ends must not hold up the stop.
        .on_worker_start(|_, _| Ok(co::Timer::tick(ms(50), |_| {}).map(drop)?))
        .on_request(move |request, response| {
            held(request, response)?;
            Ok(co::go(child.clone()).map(drop)?)
        })
        .on_before_shutdown(move |_| before())
        .on_worker_stop(move |_, _| worker_stop())
        .on_shutdown(move |_| shutdown())
        .spawn()
        .unwrap();
    let (mut idle, mut client) = (Client::to(&server), Client::to(&server));
    client.ask("/held");
    eventually(|| server.stats().concurrency == 1);
    server.shutdown();
    events.expect(&["before"]);
    assert_eq!(idle.rest(), "");
    assert!(TcpStream::connect(server.local_addr()).is_err());
    gate.open();
    let reply = client.reply();
    assert_eq!((reply.status, reply.header("connection")), (200, Some("close")));
    let stopping = std::time::Instant::now();
    server.wait().unwrap();
    assert!(stopping.elapsed() < AGES / 2);
    assert_eq!(events.all(), ["before", "child", "worker", "worker", "shutdown"]);
}

#[test]
fn after_max_wait_time_a_handler_is_unwound_and_its_defers_run() {
    let events = Events::default();
    let (log, last) = (events.clone(), events.clone());
    let server = server()
        .max_wait_time(ms(50))
        .on_request(move |_, _response| {
            let log = log.clone();
            co::defer(move || log.add("defer"));
            Ok(co::sleep(AGES * 10)?)
        })
        .on_shutdown(move |_| {
            last.add("shutdown");
            Ok(())
        });
    let server = server.spawn().unwrap();
    let mut client = Client::to(&server);
    client.ask("/");
    eventually(|| server.stats().concurrency == 1);
    server.stop().unwrap();
    events.expect(&["defer", "shutdown"]);
    assert_eq!(client.rest(), "");
}

#[test]
fn a_large_reply_is_delivered_whole_across_a_stop() {
    let server = serve(|_, response| Ok(response.end(vec![7; 32 << 20])?));
    let mut client = Client::to(&server);
    client.ask("/");
    eventually(|| server.stats().request_count == 1);
    server.shutdown();
    std::thread::sleep(ms(50));
    assert_eq!(client.reply().body.len(), 32 << 20);
    server.wait().unwrap();
}

#[test]
fn a_server_starts_and_stops_inside_a_coroutine() {
    let status = co::run(|| {
        let server = server().spawn().unwrap();
        let status = get(&server, "/").status;
        server.stop().unwrap();
        status
    });
    assert_eq!(status.unwrap(), 200);
}

#[test]
fn a_start_callback_that_hangs_is_ended_by_a_stop() {
    let hanging = server().max_wait_time(ms(50)).on_start(|server| {
        server.shutdown();
        Ok(co::sleep(std::time::Duration::MAX)?)
    });
    assert_eq!(start_error(hanging), "on_start: it was canceled");
}
