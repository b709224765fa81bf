//! The settings of a MySQL pool, and its start.

use std::{panic::Location, sync::Arc, time::Duration};

use may_swoole_pool::{Settings, forward_settings};
use may_swoole_runtime as co;

use super::Pool;
use crate::{
    BoxError, Error, ErrorKind, Result,
    manager::{MysqlManager, Options, Server, fill_past_spare, is_passing},
    servers::Servers,
    sql,
    url::{self, Tuning},
};

/// The settings of a [`Pool`]; from [`Pool::builder`]. `Duration::MAX` lifts a time limit.
#[must_use]
pub struct Builder {
    url: String,
    replica_urls: Vec<String>,
    settings: Settings,
    options: Options,
}

impl Builder {
    pub(crate) fn new(url: &str) -> Self {
        let options = Options {
            query_timeout: Duration::from_secs(30),
            slow_query_warning: Duration::from_secs(1),
            statement_cache_size: 128,
            emulate_prepares: false,
            shared_reads: true,
            always_reset: false,
            session_tracking: true,
            init: Vec::new(),
            credentials: None,
        };
        let mut builder =
            Self { url: url.to_owned(), replica_urls: Vec::new(), settings: Settings::default(), options };
        // Applied first, so that the setters win. A wrong URL is reported by `build`.
        if let Ok(target) = url::parse(url) {
            tune(&target.tuning, &mut builder.settings, &mut builder.options);
        }
        builder
    }

    forward_settings!();

    /// How long a statement may take before it is stopped on the server. Default 30 s.
    pub fn query_timeout(mut self, query_timeout: Duration) -> Self {
        self.options.query_timeout = query_timeout;
        self
    }

    /// A statement that takes this long is logged, without its values. Default 1 s.
    pub fn slow_query_warning(mut self, slow_query_warning: Duration) -> Self {
        self.options.slow_query_warning = slow_query_warning;
        self
    }

    /// How many prepared statements each connection keeps. Default 128. It is lowered as far as needed for the pool to
    /// stay within half of the server's `max_prepared_stmt_count`.
    pub fn statement_cache_size(mut self, statement_cache_size: usize) -> Self {
        self.options.statement_cache_size = statement_cache_size;
        self
    }

    /// Writes parameters into each statement's text, as PDO does by default, and prepares nothing on the server.
    /// Default off.
    pub fn emulate_prepares(mut self, emulate_prepares: bool) -> Self {
        self.options.emulate_prepares = emulate_prepares;
        self
    }

    /// Whether small, fast reads that wait at the same moment may share a connection. Default on.
    pub fn shared_reads(mut self, shared_reads: bool) -> Self {
        self.options.shared_reads = shared_reads;
        self
    }

    /// Resets a connection after every borrower, whatever it did. It costs
    /// the prepared statements and the shared reads. Default off.
    pub fn always_reset(mut self, always_reset: bool) -> Self {
        self.options.always_reset = always_reset;
        self
    }

    /// Whether the pool turns on the server's session trackers. Turn it off behind a proxy that pins a session for
    /// setting them. Without them, each connection is reset after every borrower and no read is shared. Default on.
    pub fn session_tracking(mut self, session_tracking: bool) -> Self {
        self.options.session_tracking = session_tracking;
        self
    }

    /// Adds a statement that runs on each new connection and after each reset, such as `SET time_zone = '+00:00'`.
    pub fn init(mut self, sql: impl Into<String>) -> Self {
        self.options.init.push(sql.into());
        self
    }

    /// Asks `callback` for the user and password of each new connection, in place of the URL's. It runs on a thread
    /// where it may block, within `connect_timeout`.
    pub fn credentials(
        mut self,
        callback: impl Fn() -> Result<(String, String), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.options.credentials = Some(Arc::new(callback));
        self
    }

    /// Adds a replica for `read_only` scopes. It gets up to `max_size` connections of its own.
    pub fn replica(mut self, url: impl Into<String>) -> Self {
        self.replica_urls.push(url.into());
        self
    }

    /// Makes the pool, and suspends until it has `min_idle` connections, or one at least.
    ///
    /// # Errors
    /// A wrong URL or setting, a primary that is unreachable, or a login that is refused. A replica that is down,
    /// full or offline is only logged.
    pub fn build(self) -> Result<Pool> {
        let pool = self.build_lazy()?;
        for server in pool.0.iter() {
            match warm_up(server) {
                Err(error) if server.manager().is_replica && is_passing(&error) => {
                    co::host::warn(format_args!("starting without a replica: {error}"));
                }
                result => result?,
            }
        }
        Ok(pool)
    }

    /// Makes the pool without waiting for a connection. Never suspends.
    ///
    /// # Errors
    /// A wrong URL or setting.
    pub fn build_lazy(mut self) -> Result<Pool> {
        if self.options.query_timeout.is_zero() {
            return Err(Error::new(ErrorKind::Config, "query_timeout must be greater than zero"));
        }
        // Rows in a temporary table that the set-up made would pass unseen from one borrower to the next.
        self.options.always_reset |= self.options.init.iter().any(|sql| sql::is_about_temporary_table(sql));
        let start = |url: &str, mut settings, is_replica| {
            let target = url::parse(url).map_err(|problem| Error::new(ErrorKind::Config, problem))?;
            let mut options = self.options.clone();
            if is_replica {
                tune(&target.tuning, &mut settings, &mut options);
            }
            MysqlManager::start(target, options, settings, is_replica)
        };
        // Nothing is sent to a replica that is down, so only the wish for a spare connection finds it again.
        let replica_settings = self.settings.min_idle(self.settings.min_idle.max(1));
        let primary = start(&self.url, self.settings, false)?;
        let replicas = self.replica_urls.iter().map(|url| start(url, replica_settings, true));
        Ok(Pool(Arc::new(Servers::new(primary, replicas.collect::<Result<_>>()?))))
    }
}

fn tune(tuning: &Tuning, settings: &mut Settings, options: &mut Options) {
    settings.max_size = tuning.max_size.unwrap_or(settings.max_size);
    settings.acquire_timeout = tuning.acquire_timeout.unwrap_or(settings.acquire_timeout);
    settings.connect_timeout = tuning.connect_timeout.unwrap_or(settings.connect_timeout);
    options.query_timeout = tuning.query_timeout.unwrap_or(options.query_timeout);
    options.emulate_prepares = tuning.emulate_prepares.unwrap_or(options.emulate_prepares);
    options.init.extend(tuning.time_zone.iter().map(|zone| format!("SET time_zone = '{zone}'")));
}

fn warm_up(server: &Server) -> Result<()> {
    fill_past_spare(server, server.settings().min_idle.max(1), Server::warm_up)?;
    let mut lease = server.lease_now(Location::caller())?;
    // Until it has seen the catalog the pool resets after every borrower, which is slow but safe.
    let look = co::wait_timeout(server.manager().read_catalog_if_due(&mut lease), server.settings().cleanup_timeout);
    if let Err(error) = look.map_err(Error::from).flatten() {
        co::host::warn(format_args!(
            "cannot read the server's triggers and views, so every borrower is reset: {error}"
        ));
    }
    Ok(())
}
