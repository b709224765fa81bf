//! Opens a connection, sets its session up, and learns what the server can do.

use std::{
    sync::{
        Arc, Once,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use may_swoole_pool::Manager;
use may_swoole_runtime::{self as co, host};
use mysql_common::prelude::FromRow;

use super::{
    MysqlManager,
    facts::{Facts, check_ready},
    kill,
    login::LastLogin,
    reset,
    schedule::Schedule,
};
use crate::{
    Error, ErrorKind, Result,
    session::{Abilities, Credentials, ERASE_LOCKS, NO_CHAIN, Origin, Restore, ServerLimits, Session},
    wire::{Connection, Reply, Traces, Wear},
};

/// The transaction tracker shows a `SET TRANSACTION` in stored code, and a procedure that commits and begins again. The
/// last variable makes turning the trackers off a change that they report.
const TRACKERS: &str = "session_track_state_change=ON, session_track_schema=ON, \
    session_track_transaction_info=CHARACTERISTICS, \
    session_track_system_variables='session_track_state_change,session_track_system_variables'";
const NO_QUERY_CACHE: &str = "SET query_cache_type=OFF";
const PIPELINING_PATIENCE: Duration = Duration::from_millis(500);
/// How long a failure to pipeline stands. It may have been a pause of the server, or a proxy that has since gone.
const PIPELINING_RETRY: Duration = Duration::from_secs(60);

/// What opening connections has shown about the way to the server.
pub(super) struct Findings {
    pipelines: AtomicBool,
    next_pipelining_trial: Schedule,
    next_spare_trial: Schedule,
    shortest_round_trip_micros: AtomicU64,
    size_warning: Once,
    last_login: LastLogin,
}

impl Findings {
    pub fn new() -> Self {
        Self {
            pipelines: false.into(),
            next_pipelining_trial: Schedule::now(),
            next_spare_trial: Schedule::now(),
            shortest_round_trip_micros: u64::MAX.into(),
            size_warning: Once::new(),
            last_login: LastLogin::default(),
        }
    }

    pub fn forget_round_trip(&self) {
        self.shortest_round_trip_micros.store(u64::MAX, Relaxed);
    }
}

impl MysqlManager {
    pub fn shares_reads(&self) -> bool {
        self.options.shared_reads && !self.options.always_reset && self.findings.pipelines.load(Relaxed)
    }

    /// The time that the network alone needs for a statement.
    pub fn round_trip(&self) -> Duration {
        let micros = Some(self.findings.shortest_round_trip_micros.load(Relaxed)).filter(|micros| *micros != u64::MAX);
        Duration::from_micros(micros.unwrap_or(0))
    }

    /// Repeats a failed trial when that is due, on a spare connection, as a steady pool opens none of its own.
    pub(super) fn retry_pipelining(&self) {
        let Findings { pipelines, next_pipelining_trial, next_spare_trial, .. } = &self.findings;
        let now = Instant::now();
        if pipelines.load(Relaxed) || !next_pipelining_trial.is_due(now) || !next_spare_trial.is_due(now) {
            return;
        }
        next_spare_trial.postpone(PIPELINING_RETRY);
        let Some(server) = self.server.upgrade() else { return };
        host::background(move || {
            let manager = server.manager();
            if let Ok(Ok(session)) = co::timeout(server.settings().connect_timeout, || manager.connect())
                && session.wire.pipelines
            {
                manager.retire_all();
            }
        });
    }

    fn base_settings(&self) -> String {
        let charset = self.target.charset.as_deref().unwrap_or("utf8mb4");
        let collate = self.target.collation.as_ref().map(|name| format!(" COLLATE {name}")).unwrap_or_default();
        format!("SET NAMES {charset}{collate}, autocommit=1")
    }

    /// A reset keeps the borrower's role, and turns the trackers off.
    fn after_reset(&self, tracks: bool, is_mariadb: bool, role: Option<String>) -> Vec<String> {
        let settings = self.base_settings() + &if tracks { format!(", {TRACKERS}") } else { String::new() };
        let role = match role {
            Some(role) if is_mariadb => format!("`{}`", role.replace('`', "``")),
            None if is_mariadb => "NONE".into(),
            Some(roles) => roles,
            None => return vec![settings],
        };
        // One statement makes MariaDB's reset a third cheaper, but it is parsed before `SET NAMES` takes effect.
        if is_mariadb && role.is_ascii() {
            vec![format!("{settings}, ROLE {role}")]
        } else {
            vec![settings, format!("SET ROLE {role}")]
        }
    }

    pub(super) async fn open(&self, address: usize, credentials: &Arc<Credentials>) -> Result<Session> {
        let origin = || Origin { address, credentials: credentials.clone(), identity: None };
        let started = Instant::now();
        let mut wire = self.log_in(address, credentials).await?;
        let is_trial = self.findings.next_pipelining_trial.is_due(started);
        let patience = PIPELINING_PATIENCE + 2 * started.elapsed();
        // One failure may be a hiccup.
        let trials = if is_trial { 2 } else { 0 };
        for _ in 0..trials {
            wire.pipelines = true;
            if let Ok(Ok(session)) = tokio::time::timeout(patience, self.introduce(wire, origin())).await {
                self.findings.pipelines.store(true, Relaxed);
                return self.initialize(session).await;
            }
            wire = self.log_in(address, credentials).await?;
        }
        let session = self.introduce(wire, origin()).await?;
        // Only now is it clear that the trial failed for its pipelining.
        if is_trial {
            tracing::info!("the server or a proxy cannot pipeline, so statements are sent one at a time");
            self.findings.next_pipelining_trial.postpone(PIPELINING_RETRY);
            self.findings.pipelines.store(false, Relaxed);
        }
        self.initialize(session).await
    }

    /// Sends the pool's own set-up. In a single write it doubles as the trial of pipelining.
    async fn introduce(&self, mut wire: Connection, mut origin: Origin) -> Result<Session> {
        let (base, identity) = (self.base_settings(), kill::identity_query(wire.id));
        let role = if wire.is_mariadb { "SELECT CURRENT_ROLE()" } else { "SELECT NULL /*!80000 , CURRENT_ROLE() */" };
        let wants_trackers = self.options.session_tracking && wire.can_track;
        let arm = if wants_trackers { format!("SET {TRACKERS}") } else { "DO 0".into() };
        let [base, role, armed, identity] = ask(&mut wire, [&base, role, &arm, &identity]).await?;
        let (base, role) = (base?, role?);
        if base.ends_with_set || !role.ends_with_set || armed.as_ref().is_ok_and(|reply| reply.ends_with_set) {
            return Err(Error::new(ErrorKind::ConnectionLost, "the server answers out of order"));
        }
        let role = role.rows.first().and_then(|row| row.get_opt::<String, _>(row.len() - 1)?.ok());
        // A proxy may give another id in its greeting than the server uses; then there is no safe way to kill.
        origin.identity = identity
            .and_then(only_row::<(Vec<u8>, u64)>)
            .ok()
            .and_then(|(identity, own_id)| (own_id == u64::from(wire.id)).then_some(identity));
        let (tracks, limits) = (wants_trackers && armed.is_ok(), ServerLimits::default());
        let restore = Some(Restore { statements: self.after_reset(tracks, wire.is_mariadb, role), login: None });
        let abilities = if tracks { Abilities::TRACKS } else { Abilities::empty() };
        let last_used = Instant::now();
        Ok(Session {
            wire,
            last_used,
            abilities,
            must_drain: false,
            has_outdated_prepared: false,
            origin,
            restore,
            limits,
        })
    }

    /// Learns what the server takes, what the login has set, and how much room the server has.
    async fn survey(&self, session: &mut Session) -> Result<()> {
        let (rollback, threads) = (format!("ROLLBACK{NO_CHAIN}"), "SHOW GLOBAL STATUS LIKE 'Threads_connected'");
        let [rollback, locks, threads] = ask(&mut session.wire, [&rollback, ERASE_LOCKS, threads]).await?;
        session.abilities.set(Abilities::NO_CHAIN, rollback.is_ok());
        session.abilities.set(Abilities::RELEASES_LOCKS, locks.is_ok());
        let Some(login) = self.findings.last_login.read(session).await? else {
            session.restore = None;
            return Ok(());
        };
        // A Galera node can refuse `START TRANSACTION`, and so can a proxy that finds no server.
        session.abilities.set(Abilities::ALWAYS_BEGINS, session.origin.identity.is_some() && !login.is_galera);
        self.spare.note_room(&login.all, threads.map(reset::variables).unwrap_or_default(), self.max_size());
        if login.has_shared_query_cache {
            session.wire.query(NO_QUERY_CACHE).await?;
            session.restore.iter_mut().for_each(|restore| restore.statements.push(NO_QUERY_CACHE.into()));
        }
        if let Some(restore) = &mut session.restore {
            restore.login = Some(login.own.clone());
        }
        Ok(())
    }

    fn max_size(&self) -> usize {
        self.server.upgrade().map_or(1, |server| server.max_size())
    }

    /// Runs the user's set-up, then reads the limits, which that may have changed.
    async fn initialize(&self, mut session: Session) -> Result<Session> {
        self.survey(&mut session).await?;
        for (sql, number) in self.options.init.iter().zip(1..) {
            let failed =
                |error: Error| error.clone().explain(error.kind(), format_args!("init statement {number} failed"));
            session.wire.query(sql).await.map_err(failed)?;
        }
        if session.wire.status().in_transaction() || !session.wire.status().autocommits() {
            return Err(Error::new(
                ErrorKind::Config,
                "init statements must leave autocommit on and no transaction open",
            ));
        }
        let asked = Instant::now();
        let Facts { wait_timeout, max_packet, max_prepared, max_connections, has_init_connect, is_read_only, quoting } =
            Facts::read(&mut session.wire).await?;
        if is_read_only && self.needs_writable() {
            return Err(Error::new(ErrorKind::Unreachable, "it is read-only"));
        }
        self.findings.shortest_round_trip_micros.fetch_min(asked.elapsed().as_micros() as u64, Relaxed);
        if self.is_replica || self.needs_writable() {
            check_ready(&mut session.wire).await?;
        }

        let max_size = self.max_size();
        if max_size > max_connections / 5 * 4 {
            self.findings.size_warning.call_once(|| {
                host::warn(format_args!(
                    "max_size is {max_size}, and the server's max_connections is {max_connections}"
                ));
            });
        }
        // The limit on prepared statements is server-wide, so half of it is left to others.
        let kept_prepared = self.options.statement_cache_size.min(max_prepared / 2 / max_size);
        session.limits = ServerLimits { wait_timeout, max_packet, kept_prepared, cannot_prepare: max_prepared == 0 };
        session.wire.note_quoting_at_login(quoting);
        // It runs at login only, and can do more than set variables.
        session.restore.take_if(|_| has_init_connect);
        let status = session.wire.status_mut();
        (status.wear, status.traces) = (Wear::Fresh, status.traces | Traces::FOUND_ROWS);
        Ok(session)
    }
}

/// Each query's own result. The outer error is that of the connection.
pub(super) async fn ask<const N: usize>(wire: &mut Connection, queries: [&str; N]) -> Result<[Result<Reply>; N]> {
    let mut replies = std::array::from_fn(|_| Ok(Reply::default()));
    if wire.pipelines {
        queries.iter().for_each(|sql| wire.queue_query(sql));
    }
    for (sql, reply) in queries.into_iter().zip(&mut replies) {
        if !wire.pipelines {
            wire.queue_query(sql);
        }
        *reply = match wire.reply(u64::MAX).await {
            Err(error) if wire.is_broken() => return Err(error),
            result => result,
        };
    }
    Ok(replies)
}

pub(super) fn only_row<T: FromRow>(mut reply: Reply) -> Result<T> {
    let row = reply.rows.pop().and_then(|row| T::from_row_opt(row).ok());
    row.ok_or_else(|| Error::new(ErrorKind::Refused, "the server gave an unexpected answer to the pool's own query"))
}
