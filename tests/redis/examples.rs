//! The two example programs.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
};

use may_swoole::redis::TypedCommands;

use crate::support::{LONG, info, start, until};

#[allow(dead_code)]
#[path = "../../examples/redis_chat.rs"]
mod redis_chat;
#[allow(dead_code)]
#[path = "../../examples/redis_queue.rs"]
mod redis_queue;

fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(LONG)).unwrap();
    stream
}

#[test]
fn two_chat_servers_deliver_each_others_messages() {
    let (server, mut redis) = start();
    let servers = [(); 2].map(|()| {
        let own = crate::support::patient(server.url()).build().unwrap();
        redis_chat::chat("127.0.0.1:0", own).workers(1).spawn().unwrap()
    });
    until(|| redis.publish("example:chat:empty", "") == Ok(2));
    let join = |index: usize, query: &str| {
        let address = servers[index].local_addr();
        tungstenite::client(format!("ws://{address}/chat?{query}"), connect(address)).unwrap().0
    };
    let hear = |socket: &mut tungstenite::WebSocket<TcpStream>| {
        let line: serde_json::Value = serde_json::from_str(socket.read().unwrap().to_text().unwrap()).unwrap();
        format!("{} {}", line["name"].as_str().unwrap(), line["text"].as_str().unwrap())
    };

    let mut ada = join(0, "name=Ada");
    assert_eq!(hear(&mut ada), "Ada has joined");
    let mut elsewhere = join(1, "name=Cy&room=attic");
    assert_eq!(hear(&mut elsewhere), "Cy has joined");
    let mut bob = join(1, "name=Bob");
    assert_eq!([hear(&mut ada), hear(&mut bob)], ["Bob has joined"; 2]);
    ada.send("says hello".into()).unwrap();
    assert_eq!([hear(&mut ada), hear(&mut bob)], ["Ada says hello"; 2]);

    server.restart();
    assert_eq!([&mut ada, &mut bob, &mut elsewhere].map(hear), ["The server may have missed some messages"; 3]);
    bob.send("is still here".into()).unwrap();
    assert_eq!([hear(&mut ada), hear(&mut bob)], ["Bob is still here"; 2]);
    drop((ada, bob, elsewhere));
    servers.into_iter().for_each(|server| server.stop().unwrap());
}

#[test]
fn the_queue_is_worked_off_by_a_server_process_across_a_restart() {
    let (redis_server, redis) = start();
    // A consumer crashed in the middle of this job.
    redis_server.run::<()>("HSET example:queue:job:99 text alone");
    redis_server.run::<()>("RPUSH example:queue:started 99");
    let server = redis_queue::word_counter("127.0.0.1:0", redis).workers(1).spawn().unwrap();
    let ask = |line: &str, body: &str| {
        let (mut stream, mut reply, length) = (connect(server.local_addr()), String::new(), body.len());
        write!(stream, "{line} HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}")
            .unwrap();
        stream.read_to_string(&mut reply).unwrap();
        format!("{} {}", &reply[9..12], reply.split_once("\r\n\r\n").unwrap().1.trim())
    };

    assert_eq!(ask("POST /texts", "one two three"), "200 1");
    until(|| ask("GET /texts/1", "") == "200 3");
    assert_eq!(ask("GET /texts/99", ""), "200 1");
    redis_server.kill();
    assert_eq!(ask("POST /texts", "lost"), "503 Service Unavailable");
    redis_server.restart();
    until(|| info(&redis_server, "blocked_clients") == 1);
    assert_eq!(ask("POST /texts", "four five"), "200 2");
    until(|| ask("GET /texts/2", "") == "200 2");

    server.stop().unwrap();
    until(|| info(&redis_server, "blocked_clients") == 0);
    assert!(!redis_server.run::<bool>("EXISTS example:queue:waiting example:queue:started"));
}
