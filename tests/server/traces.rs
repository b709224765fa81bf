//! Ports of the PHP scripts in `traces/`, which must print what those printed on Swoole 6.2.2.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use may_swoole::co;
use may_swoole::server::{
    BoxError, ConnectionId, Framing, HandlerResult, LengthType, Server, ServerHandle, TcpClient, TcpPort,
};

use crate::support::*;

/// Runs `script` in a coroutine of the server's only worker, as the PHP harness does, and compares what was said.
fn check(
    name: &str,
    out: &Events,
    server: Server,
    script: impl FnOnce(&ServerHandle) -> HandlerResult + Send + 'static,
) {
    let (script, (report, outcome)) = (Mutex::new(Some(script)), std::sync::mpsc::channel());
    let server = server.on_worker_start(move |server, _| {
        let (script, server, report) = (script.lock().unwrap().take().unwrap(), server.clone(), report.clone());
        co::go(move || _ = report.send(co::go(move || script(&server)).and_then(co::JoinHandle::join)))?.detach();
        Ok(())
    });
    let server = server.spawn().unwrap();
    outcome.recv_timeout(AGES).unwrap().unwrap().unwrap();
    server.stop().unwrap();
    let recorded = std::fs::read_to_string(format!("{}/tests/server/traces/{name}.out", env!("CARGO_MANIFEST_DIR")));
    assert_eq!(out.all(), Vec::from_iter(recorded.unwrap().lines()));
}

fn client(server: &ServerHandle, framing: Framing) -> TcpClient {
    TcpClient::connect(server.local_addr(), framing).unwrap()
}

#[test]
fn task_finish() {
    let out = Events::default();
    check(
        "task_finish",
        &out,
        server().task_workers(1),
        with!(out => move |server| {
            for number in [2, 3, 4] {
                let finish = with!(out => move |square: Result<_, _>| out.done(format!("finish {}", square?)));
                out.add(format!("queued {}", server.task_then("square", move || Ok(number * number), finish)?));
            }
            out.wait_for("finish 16");
            out.done("end")
        }),
    );
}

#[test]
fn task_wait() {
    let (out, gate) = (Events::default(), Gate::new());
    check(
        "task_wait",
        &out,
        server().task_workers(1),
        with!(out => move |server| {
            let waiter = co::go(with!(out, server, gate => move || {
                out.add("waiting");
                let shout = move || {
                    gate.pass();
                    Ok("hello".to_uppercase())
                };
                out.done(format!("got {}", server.task_wait("shout", shout)?))
            }))?;
            out.add("others run");
            gate.open();
            waiter.join()?
        }),
    );
}

#[test]
fn task_many() {
    let out = Events::default();
    check(
        "task_many",
        &out,
        server().task_workers(3),
        with!(out => move |server| {
            let sleep = |millis| {
                std::thread::sleep(ms(millis));
                Ok(format!("slept {millis}"))
            };
            server.task_wait_multi("sleep", [60, 1, 30], AGES, sleep)?.into_iter().try_for_each(|line| out.done(line?))
        }),
    );
}

#[test]
fn task_timeout() {
    let (out, gate, ended) = (Events::default(), Gate::new(), Arc::new(AtomicUsize::new(0)));
    let task = with!(gate, ended => move |is_slow: bool| -> Result<_, BoxError> {
        if is_slow {
            gate.pass();
        }
        ended.fetch_add(1, SeqCst);
        Ok("done")
    });
    check(
        "task_timeout",
        &out,
        server().task_workers(1),
        with!(out => move |server| {
            let results = server.task_wait_multi("job", [false, true], ms(2000), task.clone())?;
            out.add(Vec::from_iter(results.into_iter().map(|result| result.unwrap_or("timed out"))).join(", "));
            let waited = co::timeout(ms(10), || server.task_wait("job", with!(task => move || task(false))));
            out.add(waited.unwrap_or(Ok("timed out"))?);
            gate.open();
            server.task_wait("job", move || task(false))?;
            out.done(format!("ended {}", ended.load(SeqCst)))
        }),
    );
}

#[test]
fn task_order() {
    let out = Events::default();
    let task = with!(out => move |name: &'static str| with!(out => move || {
        out.add(format!("begin {name}"));
        co::sleep(ms(5))?;
        out.done(format!("end {name}"))
    }));
    check("task_order", &out, server().task_workers(1), move |server| {
        server.task("a", task("a"))?;
        server.task("b", task("b"))?;
        Ok(server.task_wait("c", task("c"))?)
    });
}

#[test]
fn task_coroutines() {
    let (out, gate) = (Events::default(), Gate::new());
    let task = with!(out => move |name| {
        out.add(format!("begin {name}"));
        if name == "a" { gate.pass() } else { co::defer(with!(gate => move || gate.open())) }
        out.done(format!("end {name}"))
    });
    check("task_coroutines", &out, server().task_workers(1).task_concurrency(2), move |server| {
        Ok(server.task_wait_multi("job", ["a", "b"], AGES, task).map(drop)?)
    });
}

#[test]
fn tcp_events() {
    let out = Events::default();
    let port = TcpPort::new(ANY)
        .on_connect(with!(out => move |_, id| out.done(format!("connect {id}"))))
        .on_receive(with!(out => move |server, id, data| {
            out.add(format!("receive {id} {}", str::from_utf8(&data)?));
            Ok(server.send(id, Vec::from_iter(data.iter().rev().copied()))?)
        }))
        .on_close(with!(out => move |_, id| out.done(format!("close {id}"))));
    check(
        "tcp_events",
        &out,
        server_on(port),
        with!(out => move |server| {
            for (id, text) in [(ConnectionId(1), "abc"), (ConnectionId(2), "xyz")] {
                let client = client(server, Framing::default());
                client.send(text)?;
                out.add(format!("reply {}, exists {}", line(&client).unwrap(), server.exists(id)));
                client.close();
                out.wait_for(&format!("close {id}"));
                out.add(format!("exists {}, send {}", server.exists(id), server.send(id, "late").is_ok()));
            }
            Ok(())
        }),
    );
}

#[test]
fn tcp_close() {
    let out = Events::default();
    let port = TcpPort::new(ANY).framing(by_line()).on_receive(with!(out => move |server, id, _| {
        server.send(id, "bye\r\n")?;
        out.add(format!("close {}", server.close(id)));
        out.add(format!("send {}", server.send(id, "more\r\n").is_ok()));
        out.done(format!("close again {}", server.close(id)))
    }));
    check(
        "tcp_close",
        &out,
        server_on(port),
        with!(out => move |server| {
            let client = client(server, by_line());
            client.send("quit\r\n")?;
            while let Some(line) = line(&client) {
                out.add(format!("client got {line}"));
            }
            out.done("client saw the end")
        }),
    );
}

#[test]
fn tcp_overlap() {
    let (out, gate) = (Events::default(), Gate::new());
    let hold = with!(out, gate => move |name: &str| {
        out.add(format!("begin {name}"));
        gate.pass();
        out.done(format!("end {name}"))
    });
    let port = TcpPort::new(ANY)
        .framing(by_line())
        .on_connect(with!(hold => move |_, _| hold("connect")))
        .on_receive(move |_, _, line| hold(str::from_utf8(&line)?.trim()))
        .on_close(with!(out => move |_, _| out.done("close")));
    check(
        "tcp_overlap",
        &out,
        server_on(port),
        with!(out => move |server| {
            client(server, by_line()).send("a\r\nb\r\n")?;
            out.wait_for("close");
            gate.open();
            Ok(())
        }),
    );
}

#[test]
fn tcp_relay() {
    let out = Events::default();
    let port = TcpPort::new(ANY)
        .framing(by_line())
        .on_connect(|server, id| Ok(server.send(id, format!("you are {id}\r\n"))?))
        .on_receive(|server, from, line| {
            for id in server.clients().into_iter().filter(|id| *id != from) {
                server.send(id, format!("{from} says {}", str::from_utf8(&line)?))?;
            }
            Ok(())
        });
    check(
        "tcp_relay",
        &out,
        server_on(port),
        with!(out => move |server| {
            let clients = [(); 3].map(|()| {
                let client = client(server, by_line());
                out.add(line(&client).unwrap());
                client
            });
            clients[1].send("hi\r\n")?;
            out.add(format!("first: {}", line(&clients[0]).unwrap()));
            out.done(format!("third: {}", line(&clients[2]).unwrap()))
        }),
    );
}

#[test]
fn tcp_heartbeat() {
    let out = Events::default();
    let port = TcpPort::new(ANY)
        .idle_timeout(ms(1000))
        .on_receive(|server, id, _| Ok(server.send(id, "pong")?))
        .on_close(with!(out => move |_, id| out.done(format!("close {id}"))));
    check(
        "tcp_heartbeat",
        &out,
        server_on(port),
        with!(out => move |server| {
            let [lively, silent] = [(); 2].map(|()| client(server, Framing::default()));
            eventually(|| lively.send("ping").is_ok() && line(&lively).is_some() && !out.all().is_empty());
            let (ended, exists) = (line(&silent).is_none(), server.exists(ConnectionId(1)));
            out.done(format!("the silent one saw the end {ended}, the other exists {exists}"))
        }),
    );
}

fn check_framing(name: &str, framing: Framing, pieces: &'static [&str], count: usize) {
    let out = Events::default();
    let hex = |packet: &[u8]| Vec::from_iter(packet.iter().map(|byte| format!("{byte:02x}"))).concat();
    let port = TcpPort::new(ANY).framing(framing.clone()).on_receive(with!(out => move |server, id, packet| {
        out.add(format!("server got {}", hex(&packet)));
        Ok(server.send(id, packet)?)
    }));
    check(
        name,
        &out,
        server_on(port),
        with!(out => move |server| {
            let client = client(server, framing);
            for piece in pieces {
                client.send(piece)?;
                co::sleep(ms(10))?;
            }
            let packets = Vec::from_iter((0..count).map(|_| client.recv().unwrap().unwrap()));
            packets.iter().try_for_each(|packet| out.done(format!("client got {}", hex(packet))))
        }),
    );
}

#[test]
fn frame_length() {
    check_framing("frame_length", by_length(), &["\0\0\0\x02hi\0\0\0\0\0\0", "\0\x03a", "bc"], 3);
}

#[test]
fn frame_header() {
    check_framing("frame_header", Framing::length_at(LengthType::U16Le, 1, 5), &["T\x02", "\0..hiU\x01\0.", ".x"], 2);
}

#[test]
fn frame_whole_length() {
    check_framing("frame_whole_length", Framing::length_at(LengthType::U16Be, 0, 0), &["\0\x04hi\0", "\x03x"], 2);
}

#[test]
fn frame_end_mark() {
    check_framing("frame_end_mark", by_line(), &["a\r\n\r\nb\rc\r", "\nd\n\r\n"], 4);
}

#[test]
fn frame_oversized() {
    let out = Events::default();
    let port =
        echo(by_length().max_length(100_000)).on_close(with!(out => move |_, id| out.done(format!("close {id}"))));
    check(
        "frame_oversized",
        &out,
        server_on(port),
        with!(out => move |server| {
            let [modest, greedy] = [(); 2].map(|()| client(server, by_length()));
            greedy.send(99_997_u32.to_be_bytes())?;
            out.add(format!("the end {}", greedy.recv()?.is_none()));
            modest.send(by_length().pack([b'x'; 99_996])?)?;
            out.done(format!("echoed {}", modest.recv()?.unwrap().len()))
        }),
    );
}
