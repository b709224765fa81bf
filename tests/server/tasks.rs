use std::error::Error as _;
use std::sync::mpsc;

use may_swoole::co::{self, Hooks};
use may_swoole::http;
use may_swoole::server::{ErrorKind, HandlerResult, TcpClient, TcpPort};

use crate::support::*;

#[test]
fn a_task_that_blocks_holds_up_neither_workers_nor_the_other_task_worker() {
    let (release, blocked) = mpsc::channel::<()>();
    let server = server_on(echo(by_line())).task_workers(2).spawn().unwrap();
    server.task("block", move || Ok(blocked.recv()?)).unwrap();
    for number in 0..100 {
        assert_eq!(server.task_wait("double", move || Ok(number * 2)).unwrap(), number * 2);
    }
    let client = TcpClient::connect(server.local_addr(), by_line()).unwrap();
    client.send("alive\r\n").unwrap();
    assert_eq!((line(&client).unwrap(), server.stats().tasking_num), ("alive".into(), 1));
    release.send(()).unwrap();
    server.stop().unwrap();
}

#[test]
fn a_full_queue_refuses_by_name_and_takes_all_of_a_batch_or_none() {
    let (gate, events) = (Gate::new(), Events::default());
    let server = server().task_workers(1).task_queue_size(2).spawn().unwrap();
    let held = with!(gate, events => move || {
        events.add("began");
        gate.pass();
        Ok(())
    });
    server.task("mail", held.clone()).unwrap();
    events.wait_for("began");
    server.task("mail", held.clone()).unwrap();
    let batch = server.task_wait_multi("pair", [1, 2], AGES, with!(events => move |_| events.done("pair")));
    assert_eq!(batch.unwrap_err().kind(), ErrorKind::Full);
    server.task("mail", held.clone()).unwrap();
    let refusal = server.task("mail", held).unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "task mail is refused: 2 tasks are waiting, and 1 more would pass task_queue_size (2)"
    );
    assert!(co::Unavailable::is_in(&refusal));
    gate.open();
    server.stop().unwrap();
    assert_eq!(events.all(), ["began"; 3]);
}

#[test]
fn a_failure_reaches_the_waiter_and_the_worker_goes_on() {
    let server = server().task_workers(1).spawn().unwrap();
    let error = server.task_wait("parse", || Ok("x".parse::<u8>()?)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TaskFailed);
    assert!(error.source().unwrap().is::<std::num::ParseIntError>());
    let panic = server.task_wait("boom", || -> HandlerResult { panic!("no fuel") }).unwrap_err();
    assert_eq!(format!("{panic:?}"), "task boom failed: panicked: no fuel");
    let handle = server.clone();
    let nested = server.task_wait("outer", move || Ok(handle.task_wait("inner", || Ok(())).unwrap_err().kind()));
    assert_eq!(nested.unwrap(), ErrorKind::Misuse);
}

#[test]
fn without_task_workers_the_error_names_the_setting() {
    let error = server().spawn().unwrap().task("mail", || Ok(())).unwrap_err();
    assert_eq!(error.to_string(), "task mail has nowhere to run: set task_workers on the server");
}

#[test]
fn a_stop_drains_tasks_their_finish_callbacks_and_the_tasks_that_those_queue() {
    let (gate, events) = (Gate::new(), Events::default());
    let port = TcpPort::new(ANY).on_connect(with!(gate, events => move |server, _| {
        let worker = std::thread::current().id();
        let work = with!(gate => move || {
            gate.pass();
            Ok(())
        });
        server.task_then("first", work, with!(server, events => move |_| {
            co::sleep(ms(20))?;
            events.add(format!("finish on the caller's worker: {}", worker == std::thread::current().id()));
            Ok(server.task("second", move || events.done("second")).map(drop)?)
        }))?;
        Ok(())
    }));
    let server = server_on(port).workers(2).task_workers(1).on_shutdown(with!(events => move |server| {
        events.done(server.task("late", || Ok(())).unwrap_err())
    }));
    let server = server.listen(TcpPort::new(ANY)).spawn().unwrap();
    let [client, idle] = [0, 1].map(|port| TcpClient::connect(server.local_addrs()[port], by_line()).unwrap());
    eventually(|| server.stats().tasking_num == 1 && server.clients().len() == 2);
    drop(client);
    server.shutdown();
    assert_eq!(line(&idle), None);
    drop(idle);
    gate.open();
    server.wait().unwrap();
    assert_eq!(
        events.all(),
        ["finish on the caller's worker: true", "second", "task late is refused: the server has stopped"]
    );
}

#[test]
fn hook_flags_hold_on_workers_task_workers_and_in_processes() {
    let events = Events::default();
    let note = with!(events => move |place: &str| events.done(format!("{place} {}", co::hook_flags() == Hooks::SLEEP)));
    let port = TcpPort::new(ANY).on_connect(with!(note => move |_, _| note("worker")));
    let server = server_on(port)
        .hook_flags(Hooks::SLEEP)
        .task_workers(1)
        .process("job", with!(note => move |_| note("process")));
    let server = server.spawn().unwrap();
    let _client = connect(server.local_addr());
    server.task("note", move || note("task")).unwrap();
    eventually(|| events.all().len() == 3);
    assert_eq!(events.with("true").len(), 3, "{:?}", events.all());
}

#[test]
fn over_http_a_refused_task_is_a_503_and_a_failed_one_keeps_its_meaning() {
    let server =
        http::Server::new(ANY).task_workers(1).task_queue_size(1).on_request(|request, _| match request.path() {
            "/many" => Ok(request.server().task_wait_multi("pair", [1, 2], AGES, |_| Ok(())).map(drop)?),
            _ => Ok(request.server().task_wait("check", || Err(http::Error::bad_request("no such photo").into()))?),
        });
    let server = server.spawn().unwrap();
    assert_eq!(get(server.local_addr(), "/many"), "Service Unavailable\n");
    assert_eq!(get(server.local_addr(), "/"), "no such photo\n");
}
