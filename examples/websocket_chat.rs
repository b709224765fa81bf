//! A chat room. Run it with `--features websocket`, and open http://127.0.0.1:9501 in two windows.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use may_swoole::http::{ConnectionId, Request, Server};
use serde_json::json;

fn main() -> may_swoole::http::Result<()> {
    chat_room("127.0.0.1:9501")
        .on_start(|server| {
            println!("Open http://{}/?name=Ada", server.local_addr());
            Ok(())
        })
        .start()
}

/// The whole application, apart from `main` so that a test can start it too.
pub fn chat_room(address: &str) -> Server {
    // Workers are threads, so an ordinary map does the job of a Swoole table.
    let names = Arc::new(Mutex::new(HashMap::<ConnectionId, String>::new()));
    let (joining, speaking, leaving) = (names.clone(), names.clone(), names);

    Server::new(address)
        .on_request(|_, response| Ok(response.end(include_str!("websocket_chat.html"))?))
        .on_handshake(|request| Ok(is_from_our_page(request)))
        .on_open(move |server, id, request| {
            let name = request.query().get("name").map_or_else(|| format!("guest {id}"), str::to_owned);
            joining.lock().unwrap().insert(id, name.clone());
            Ok(server.broadcast(json!({ "name": name, "text": "has joined" }).to_string())?)
        })
        .on_message(move |server, id, message| {
            let name = speaking.lock().unwrap().get(&id).cloned();
            Ok(server.broadcast(json!({ "name": name, "text": message.text() }).to_string())?)
        })
        .on_close(move |server, id| {
            let name = leaving.lock().unwrap().remove(&id);
            Ok(server.broadcast(json!({ "name": name, "text": "has left" }).to_string())?)
        })
}

/// A browser lets any site open a WebSocket to any other, but says which site is asking.
fn is_from_our_page(request: &Request) -> bool {
    request
        .header("origin")
        .is_none_or(|origin| origin.split_once("://").map(|(_, host)| host) == request.header("host"))
}
