//! The budget for all bodies together.

use may_swoole::http::{RunningServer, Server};

use crate::support::*;

pub const LARGE: usize = 256 << 10;

/// It has room for three large bodies: two in the shared half of its budget, and one in the reserve.
pub fn small_budget(gate: &Gate) -> Server {
    let gate = gate.clone();
    server().max_body_size(LARGE).max_body_memory(4 * LARGE).on_request(move |request, response| {
        if request.path() == "/held" {
            gate.pass()?;
        }
        Ok(response.json(&request.body().len())?)
    })
}

fn head(path: &str, length: usize) -> String {
    format!("POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {length}\r\n\r\n")
}

/// Uses the budget up with bodies whose handlers are held.
pub fn fill_budget(server: &RunningServer) -> [Client; 3] {
    std::array::from_fn(|earlier| {
        let mut client = Client::to(server);
        client.send(head("/held", LARGE)).send(vec![0; LARGE]);
        eventually(|| server.stats().concurrency == earlier + 1);
        client
    })
}

#[test]
fn past_the_budget_an_upload_waits_while_small_requests_go_on() {
    let gate = Gate::new();
    let server = small_budget(&gate).spawn().unwrap();
    let held = fill_budget(&server);
    let mut waiting = Client::to(&server);
    waiting.send(head("/held", LARGE));
    std::thread::scope(|scope| {
        let upload = scope.spawn(|| waiting.send(vec![0; LARGE]).reply());
        assert_eq!(get(&server, "/").text(), "0");
        assert_eq!(request(&server, "POST /", "", "small").text(), "5");
        assert_eq!(request(&server, "POST /", "", vec![0; 60_000]).text(), "60000");
        assert_eq!(settled(|| server.stats().concurrency), 3);
        gate.open();
        assert_eq!(upload.join().unwrap().text(), LARGE.to_string());
    });
    assert_eq!(held.map(|mut client| client.reply().status), [200; 3]);
}

#[test]
fn an_upload_that_cannot_wait_or_has_waited_too_long_gets_a_503() {
    let gate = Gate::new();
    let server = small_budget(&gate).request_timeout(ms(1500)).spawn().unwrap();
    let _held = fill_budget(&server);
    let mut chunked = Client::to(&server);
    chunked.send(format!("POST / HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n{LARGE:x}\r\n"));
    assert_eq!(chunked.send(vec![0; LARGE]).reply().status, 503);
    assert_eq!(Client::to(&server).send(head("/", LARGE)).send("a start").reply().status, 503);
    gate.open();
}

#[test]
fn a_crowd_of_uploads_all_get_through() {
    let server = small_budget(&Gate::new()).spawn().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| assert_eq!(request(&server, "POST /", "", vec![0; LARGE]).text(), LARGE.to_string()));
        }
    });
}

#[test]
fn uploads_that_are_only_announced_or_are_broken_off_keep_no_room() {
    let gate = Gate::new();
    let server = small_budget(&gate).spawn().unwrap();
    for _ in 0..5 {
        Client::to(&server).send(head("/", LARGE)).send(vec![0; LARGE - 1]);
    }
    let mut announced: Vec<_> = (0..20).map(|_| Client::to(&server)).collect();
    announced.iter_mut().for_each(|client| _ = client.send(head("/", LARGE)).send("x"));
    eventually(|| server.stats().request_count == 25);
    assert_eq!(request(&server, "POST /", "", vec![0; LARGE]).status, 200);
}

#[test]
fn a_budget_must_hold_the_largest_bodies() {
    let error = server().max_body_memory(1 << 20).spawn().err().unwrap();
    assert_eq!(error.to_string(), "max_body_memory must be at least 4 times max_body_size");
    let unlimited = server().max_body_size(usize::MAX).spawn().unwrap();
    assert_eq!(request(&unlimited, "POST /", "", vec![0; LARGE]).status, 200);
}

#[test]
fn a_waiting_upload_does_not_depend_on_one_that_has_stalled() {
    let gate = Gate::new();
    let server = small_budget(&gate).request_timeout(AGES * 10).spawn().unwrap();
    let _held = [1, 2].map(|count| {
        let mut client = Client::to(&server);
        client.send(head("/held", LARGE)).send(vec![0; LARGE]);
        eventually(|| server.stats().concurrency == count);
        client
    });
    // The first takes the reserve, and the second finds nothing left.
    let [_stalled, mut waiting] = [3, 4].map(|count| {
        let mut client = Client::to(&server);
        client.send(head("/", LARGE) + "x");
        eventually(|| server.stats().request_count == count);
        client
    });
    assert_eq!(get(&server, "/").status, 200);
    gate.open();
    assert_eq!(waiting.send(vec![0; LARGE - 1]).reply().status, 200);
}
