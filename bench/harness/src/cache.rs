use anyhow::{Context, Result};
use may_swoole_testdb::TestRedis;

/// The Redis of the cached workload. It starts empty, so that the warm-up checks the server's way with a miss.
pub struct Cache(pub TestRedis);

impl Cache {
    pub fn start() -> Self {
        Self(TestRedis::with_config("appendonly no"))
    }

    /// Adds the users that the warm-up has not asked for, so that a slow server meets no more misses than a fast one.
    pub fn fill(&self) -> Result<()> {
        let mut pipeline = redis::pipe();
        for id in 1..=10_000 {
            let json = format!(r#"{{"id":{id},"name":"user{id}","email":"user{id}@example.com","balance":1000}}"#);
            pipeline.set_nx(format!("user:{id}"), json);
        }
        Ok(pipeline.exec(&mut self.0.admin())?)
    }

    pub fn hits(&self) -> Result<u64> {
        self.0.run::<redis::InfoDict>("INFO stats").get("keyspace_hits").context("Redis counts no hits")
    }
}
