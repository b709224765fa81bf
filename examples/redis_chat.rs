//! Chat rooms that span several servers, which pass each other's messages through Redis. Start two, and open both:
//!
//! `cargo run --features redis,websocket --example redis_chat -- redis://127.0.0.1 127.0.0.1:9501`

use may_swoole::{
    http::{Connection, HandlerResult, Router, Server, ServerHandle, WebSocket},
    redis::{Event, Redis, TypedCommands},
};
use serde_json::json;

const CHANNELS: &str = "example:chat:";

fn main() -> HandlerResult {
    let [_, url, address] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: redis_chat REDIS_URL ADDRESS".into());
    };
    let server = chat(address, Redis::connect(url)?).on_start(|server| {
        println!("Open http://{}/?name=Ada&room=lobby", server.local_addr());
        Ok(())
    });
    Ok(server.start()?)
}

struct Member {
    name: String,
    room: String,
    redis: Redis,
}

/// The whole application, apart from `main` so that a test can start it too.
pub fn chat(address: &str, redis: Redis) -> Server {
    let subscriber = redis.clone();
    let socket = WebSocket::on_handshake(move |request, _| {
        let asked = |field, default: &str| request.query().get(field).unwrap_or(default).to_owned();
        Ok(Member { name: asked("name", "A guest"), room: asked("room", "lobby"), redis: redis.clone() })
    })
    .on_open(|connection, _| {
        connection.join(&connection.value().room)?;
        say(connection, "has joined")
    })
    .on_message(|connection, message| say(connection, message.text().unwrap_or_default()));

    let router = Router::new()
        .get("/", |_, response| Ok(response.end(include_str!("websocket_chat.html"))?))
        .websocket("/chat", socket);
    Server::new(address).router(router).process("relay", move |server| {
        server.until_stopping(|| relay(server, &subscriber))?;
        Ok(())
    })
}

/// Members of this server get the line from Redis too, so everyone sees the same order.
fn say(connection: &Connection<Member>, text: &str) -> HandlerResult {
    let Member { name, room, redis } = connection.value();
    redis.clone().publish(format!("{CHANNELS}{room}"), line(name, text))?;
    Ok(())
}

fn relay(server: &ServerHandle, redis: &Redis) -> HandlerResult {
    for event in redis.psubscribe(format!("{CHANNELS}*"))? {
        match event {
            Event::Message(message) => {
                let room = message.get_channel_name().strip_prefix(CHANNELS).unwrap_or_default();
                server.push_to_room(room, String::from_utf8_lossy(message.get_payload_bytes()).into_owned())?;
            }
            Event::Gap => server.broadcast(line("The server", "may have missed some messages"))?,
        }
    }
    Ok(())
}

fn line(name: &str, text: &str) -> String {
    json!({ "name": name, "text": text }).to_string()
}
