//! Chat rooms. Run it with `--features websocket`, and open http://127.0.0.1:9501 in two windows.

use may_swoole::http::{Connection, HandlerResult, Router, Server, WebSocket};
use serde_json::json;

fn main() -> may_swoole::http::Result<()> {
    chat_room("127.0.0.1:9501")
        .on_start(|server| {
            println!("Open http://{}/?name=Ada&room=lobby", server.local_addr());
            Ok(())
        })
        .start()
}

struct Member {
    name: String,
    room: String,
}

/// The whole application, apart from `main` so that a test can start it too.
pub fn chat_room(address: &str) -> Server {
    let chat = WebSocket::on_handshake(|request, _| {
        let asked = |field, default: &str| request.query().get(field).unwrap_or(default).to_owned();
        Ok(Member { name: asked("name", "A guest"), room: asked("room", "lobby") })
    })
    .on_open(|connection, _| {
        connection.join(&connection.value().room)?;
        say(connection, "has joined")
    })
    .on_message(|connection, message| say(connection, message.text().unwrap_or_default()))
    .on_close(|connection| say(connection, "has left"));

    let router = Router::new()
        .get("/", |_, response| Ok(response.end(include_str!("websocket_chat.html"))?))
        .websocket("/chat", chat);
    Server::new(address).router(router)
}

fn say(connection: &Connection<Member>, text: &str) -> HandlerResult {
    let Member { name, room } = connection.value();
    Ok(connection.server().push_to_room(room, json!({ "name": name, "text": text }).to_string())?)
}
