//! What one HTTP/2 connection can take of the server.

use h2::client::SendRequest;
use may_swoole::co;
use may_swoole::http::{Bytes, ServerHandle};

use crate::support::*;
use crate::uploads::{LARGE, fill_budget, small_budget};

async fn connect(server: &ServerHandle) -> SendRequest<Bytes> {
    let stream = tokio::net::TcpStream::connect(server.local_addr()).await.unwrap();
    let (client, connection) = h2::client::handshake(stream).await.unwrap();
    tokio::spawn(connection);
    client
}

fn post(client: &mut SendRequest<Bytes>, path: &str, length: usize) -> h2::client::ResponseFuture {
    let request = http::Request::post(format!("http://test{path}")).header("content-length", length).body(()).unwrap();
    let (reply, mut body) = client.send_request(request, false).unwrap();
    body.send_data(vec![0; length].into(), true).unwrap();
    reply
}

async fn until(condition: impl Fn() -> bool) {
    let reached = async {
        while !condition() {
            tokio::time::sleep(ms(1)).await;
        }
    };
    tokio::time::timeout(AGES, reached).await.expect("the condition never came true");
}

fn run(test: impl Future<Output = ()>) {
    co::run(|| co::wait(test)).unwrap().unwrap();
}

#[test]
fn handlers_of_reset_streams_count_against_their_connection() {
    let gate = Gate::new();
    let server = server().max_concurrency(201).on_request(gate.handler()).spawn().unwrap();
    run(async {
        let mut client = connect(&server).await;
        for round in 1..=6 {
            // Dropping them resets them.
            let _replies: Vec<_> = (0..100).map(|_| post(&mut client, "/held", 0)).collect();
            until(|| server.stats().request_count == round * 100).await;
        }
        assert_eq!(server.stats().concurrency, 200);
        assert_eq!(get(&server, "/").status, 200);
        let last = post(&mut client, "/", 0);
        until(|| server.stats().request_count == 602).await;
        gate.open();
        assert_eq!(last.await.unwrap().status(), 200);
    });
}

#[test]
fn past_the_budget_an_upload_gets_a_503_and_its_connection_goes_on() {
    let gate = Gate::new();
    let server = small_budget(&gate).spawn().unwrap();
    let _held = fill_budget(&server);
    run(async {
        let mut client = connect(&server).await;
        for reply in (0..10).map(|_| post(&mut client, "/", LARGE)).collect::<Vec<_>>() {
            assert_eq!(reply.await.unwrap().status(), 503);
        }
        assert_eq!(post(&mut client, "/", 40_000).await.unwrap().status(), 200);
        gate.open();
        until(|| server.stats().concurrency == 0).await;
        assert_eq!(post(&mut client, "/", LARGE).await.unwrap().status(), 200);
    });
}

#[test]
fn an_idle_connection_makes_room_even_if_it_ignores_the_goodbye() {
    let server = server().max_connections(1).spawn().unwrap();
    run(async {
        let mut client = connect(&server).await;
        post(&mut client, "/", 0).await.unwrap();
        // While this blocks, the client answers nothing.
        eventually(|| Client::to(&server).send("GET / HTTP/1.0\r\n\r\n").rest().ends_with("GET / "));
        eventually(|| server.stats().connection_num == 0);
    });
}
