use std::time::Duration;

use clap::ValueEnum;

const SLOW_QUERY: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Workload {
    /// One row by its id, 256 clients
    Read,
    /// The same, 1 client
    #[value(name = "read-1")]
    ReadAlone,
    /// The same, 4,096 clients
    #[value(name = "read-4096")]
    ReadCrowded,
    /// The same, with the database 1 ms away and a pool of 20
    DistantRead,
    /// One user from Redis
    Cached,
    /// A transaction of two updates
    Transfer,
    /// A query that takes 20 ms
    Slow,
    /// No database
    Plain,
}

/// What a request is, and what shows that it was really served.
pub struct Route {
    pub method: &'static str,
    pub target: String,
    /// A Lua pattern for the reply's body.
    pub reply: &'static str,
    /// The database's counters, each with how much one request must add to it.
    pub counters: &'static [(&'static str, u64)],
}

impl Workload {
    pub fn route(self) -> Route {
        const ONE_SELECT: &[(&str, u64)] = &[("Com_select", 1)];
        const USER: &str = r#"^{"id":(%d+),"name":"user%1","email":"user%1@example%.com","balance":%-?%d+}$"#;
        let (method, target, reply, counters): (_, _, _, &[_]) = match self {
            Self::Read | Self::ReadAlone | Self::ReadCrowded | Self::DistantRead => {
                ("GET", "/users/random".into(), USER, ONE_SELECT)
            }
            Self::Cached => ("GET", "/cached/random".into(), USER, &[]),
            Self::Transfer => ("POST", "/transfer/random".into(), "^ok$", &[("Com_update", 2), ("Com_commit", 1)]),
            Self::Slow => ("GET", format!("/slow?ms={}", SLOW_QUERY.as_millis()), "^ok$", ONE_SELECT),
            Self::Plain => ("GET", "/plain".into(), "^Hello$", &[]),
        };
        Route { method, target, reply, counters }
    }

    pub fn clients(self) -> u32 {
        match self {
            Self::ReadAlone => 1,
            Self::ReadCrowded => 4096,
            _ => 256,
        }
    }

    pub fn pool_size(self) -> u32 {
        if self == Self::DistantRead { 20 } else { 64 }
    }

    pub fn distance(self) -> Option<Duration> {
        (self == Self::DistantRead).then_some(Duration::from_millis(1))
    }

    /// The most requests a second that the pool's size allows.
    pub fn limit(self) -> Option<f64> {
        (self == Self::Slow).then(|| f64::from(self.pool_size()) / SLOW_QUERY.as_secs_f64())
    }
}
