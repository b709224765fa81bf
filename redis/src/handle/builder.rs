//! Makes a handle from a URL and settings.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use may_swoole_pool::{Pool, Settings, driver::Recorder, forward_settings};
use parking_lot::Mutex;
use redis::RedisResult;

use super::{Activity, Inner, Redis, from_pool};
use crate::{
    cluster,
    command::Limit,
    connection::Connector,
    error::config,
    link::Sharing,
    server::{Server, Topology},
    shared::Shared,
    url::{self, Target},
};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(5);

/// The settings of a [`Redis`]. Sizes and lifetimes are those of the pool of borrowed connections.
/// `connect_timeout` holds for every connection, and `max_waiters` also bounds the commands on each shared one.
#[must_use]
pub struct Builder {
    target: Result<Target, String>,
    settings: Settings,
    command_timeout: Duration,
}

impl Redis {
    /// Makes a handle with the default settings, and suspends until Redis has answered.
    ///
    /// # Errors
    /// As for [`Builder::build`].
    pub fn connect(url: impl AsRef<str>) -> RedisResult<Self> {
        Self::builder(url).build()
    }

    /// Starts the settings of a handle.
    pub fn builder(url: impl AsRef<str>) -> Builder {
        let target = url::parse(url.as_ref());
        let (connect_timeout, command_timeout) =
            target.as_ref().map_or((None, None), |target| (target.connect_timeout, target.command_timeout));
        let mut settings = Settings::default();
        settings.connect_timeout = connect_timeout.unwrap_or(settings.connect_timeout);
        Builder { target, settings, command_timeout: command_timeout.unwrap_or(COMMAND_TIMEOUT) }
    }
}

impl Builder {
    forward_settings!();

    /// The limit on one command or pipeline. A blocking command gets its own timeout on top. Default 5 s.
    pub fn command_timeout(self, command_timeout: Duration) -> Self {
        Self { command_timeout, ..self }
    }

    /// Makes the handle, and suspends until Redis has answered.
    ///
    /// # Errors
    /// A wrong URL or setting, or the failure of the first connect.
    pub fn build(self) -> RedisResult<Redis> {
        let limit = Limit::from_now(self.command_timeout.saturating_add(self.settings.connect_timeout));
        let redis = self.build_lazy()?;
        let links = redis.0.shared.current()?;
        match &redis.0.server.topology {
            Topology::Cluster(slots) => cluster::refresh(&links, slots, limit)?,
            _ => drop(links.get(None, limit)?),
        }
        Ok(redis)
    }

    /// Makes the handle without connecting, as suits a `static`. Never suspends.
    ///
    /// # Errors
    /// A wrong URL or setting.
    pub fn build_lazy(self) -> RedisResult<Redis> {
        let Self { target, settings, command_timeout } = self;
        if command_timeout.is_zero() {
            return Err(config("command_timeout must be greater than zero"));
        }
        let server = Server::new(target.map_err(config)?, settings.connect_timeout, command_timeout)?;
        let sharing = Sharing::Shared { max_waiters: settings.max_waiters, patience: command_timeout };
        Ok(Redis(Arc::new(Inner {
            pool: Pool::new_lazy(Connector(server.clone()), settings).map_err(from_pool)?,
            shared: Shared::new(server.clone(), sharing),
            server,
            activity: Mutex::new(Activity { times: Recorder::new(Instant::now()), unknown_outcomes: 0 }),
            dropped_locks: Mutex::default(),
        })))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("server", &self.target.as_ref().map(Target::to_string))
            .field("settings", &self.settings)
            .field("command_timeout", &self.command_timeout)
            .finish()
    }
}
