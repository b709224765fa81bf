//! Server-sent events. Try `curl -N 127.0.0.1:9501`.

use std::time::Duration;

use may_swoole::{co, http::Server};

fn main() -> may_swoole::http::Result<()> {
    Server::new("127.0.0.1:9501")
        .on_request(|request, response| {
            response.header("Content-Type", "text/event-stream")?.header("Cache-Control", "no-cache")?;
            while !request.server().is_stopping() {
                // Fails once the client has left, which ends the handler without a log line.
                response.write(format!("data: {}\n\n", serde_json::to_string(&request.server().stats())?))?;
                co::sleep(Duration::from_secs(1))?;
            }
            Ok(())
        })
        .start()
}
