//! The smallest useful server. Try `curl '127.0.0.1:9501/greet?name=Ada'`.

use may_swoole::http::Server;

fn main() -> may_swoole::http::Result<()> {
    Server::new(std::env::args().nth(1).unwrap_or("127.0.0.1:9501".into()))
        .on_start(|server| {
            println!("Listening on http://{}", server.local_addr());
            Ok(())
        })
        .on_request(|request, response| {
            match request.path() {
                "/" => response.end("Hello")?,
                "/greet" => response.json(&["Hello", request.query().get("name").unwrap_or("world")])?,
                "/stats" => response.json(&request.server().stats())?,
                _ => response.status(404)?.end("Not Found")?,
            }
            Ok(())
        })
        .start()
}
