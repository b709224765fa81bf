//! A queue in Redis. Requests add jobs to it, and a process of the server works them off.
//!
//! ```sh
//! cargo run --features redis --example redis_queue -- redis://127.0.0.1
//! curl 127.0.0.1:9501/texts -d 'one two three'    # answers with a number
//! curl 127.0.0.1:9501/texts/1                     # answers with its count of words
//! ```

use may_swoole::{
    http::{Error, HandlerResult, Router, Server, ServerHandle},
    redis::{Direction, Redis, RedisResult, TypedCommands, pipe},
};

const WAITING: &str = "example:queue:waiting";
/// A job stays here until it is done, so that a crash or a lost reply cannot lose it. Give each server its own list.
const STARTED: &str = "example:queue:started";

fn main() -> HandlerResult {
    let url = std::env::args().nth(1).ok_or("usage: redis_queue REDIS_URL")?;
    Ok(word_counter("127.0.0.1:9501", Redis::connect(url)?).start()?)
}

/// The whole application, apart from `main` so that a test can start it too.
pub fn word_counter(address: &str, redis: Redis) -> Server {
    let (writer, reader) = (redis.clone(), redis.clone());
    let router = Router::new()
        .post("/texts", move |request, response| {
            let id = submit(&writer, &String::from_utf8_lossy(request.body()))?;
            Ok(response.end(id.to_string())?)
        })
        .get("/texts/{id}", move |request, response| {
            let words = reader.clone().hget(job_key(request.param::<u64>("id")?), "words")?;
            Ok(response.end(words.ok_or(Error::with_status(404, "That text has not been counted"))?)?)
        });
    Server::new(address).router(router).process("consumer", move |server| consume(server, &redis))
}

fn job_key(id: impl std::fmt::Display) -> String {
    format!("example:queue:job:{id}")
}

fn submit(mut redis: &Redis, text: &str) -> RedisResult<isize> {
    let id = redis.incr("example:queue:last", 1)?;
    pipe().atomic().hset(job_key(id), "text", text).rpush(WAITING, id).exec(&mut redis)?;
    Ok(id)
}

/// After an error, such as a restart of Redis, the server calls this again.
fn consume(server: &ServerHandle, mut redis: &Redis) -> HandlerResult {
    for id in redis.lrange(STARTED, 0, -1)? {
        count_words(redis, &id)?;
    }
    while let Some(Some(id)) =
        server.until_stopping(|| redis.blmove(WAITING, STARTED, Direction::Left, Direction::Right, 0.0))?
    {
        count_words(redis, &id)?;
    }
    Ok(())
}

fn count_words(mut redis: &Redis, id: &str) -> RedisResult<()> {
    let words = redis.hget(job_key(id), "text")?.unwrap_or_default().split_whitespace().count();
    pipe().atomic().hset(job_key(id), "words", words).expire(job_key(id), 3600).lrem(STARTED, 1, id).exec(&mut redis)
}
