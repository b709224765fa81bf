//! The manager of MySQL connections, and its choice among the hosts of a URL.

use std::{
    collections::HashSet,
    panic::Location,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use may_swoole_pool::{Condition, Manager, Settings, driver::WeakPool};
use may_swoole_runtime as co;
use parking_lot::RwLock;

use super::{
    Options, Server, activity::Activity, catalog::CatalogWatch, facts::NOT_READY, kill::Spare, schedule::Schedule,
    setup::Findings,
};
use crate::{
    BoxError, Error, ErrorKind, Result,
    session::{Credentials, Session},
    statement::Statements,
    url::Target,
    wire::{self, Connection, Login, Tls},
};

pub(crate) struct MysqlManager {
    pub options: Options,
    pub statements: Statements,
    pub activity: Activity,
    pub is_replica: bool,
    pub catalog: CatalogWatch,
    pub spare: Spare,
    /// The lines whose borrowers have read user variables when it was too late for a reset.
    pub variable_readers: RwLock<HashSet<&'static Location<'static>>>,
    pub(super) target: Target,
    pub(super) findings: Findings,
    pub(super) writable_check: Schedule,
    pub(super) server: WeakPool<Self>,
    tls: Option<Tls>,
    connect_timeout: Duration,
    /// The address that worked last, which is tried first.
    preferred: AtomicUsize,
}

impl MysqlManager {
    pub fn start(target: Target, options: Options, settings: Settings, is_replica: bool) -> Result<Server> {
        let tls = Tls::for_target(&target).map_err(|problem| Error::new(ErrorKind::Config, problem))?;
        let manager = |server| Self {
            statements: Statements::new(),
            activity: Activity::new(options.slow_query_warning),
            findings: Findings::new(),
            writable_check: Schedule::now(),
            catalog: CatalogWatch::new(),
            spare: Spare::default(),
            variable_readers: RwLock::default(),
            connect_timeout: settings.connect_timeout,
            preferred: 0.into(),
            options,
            is_replica,
            target,
            server,
            tls,
        };
        Server::new_cyclic(manager, settings)
    }

    /// With a single host there is no other to prefer, and it may well be read-only on purpose.
    pub(super) fn needs_writable(&self) -> bool {
        !self.is_replica && self.target.addresses.len() > 1
    }

    /// Replaces all connections, because the server that they lead to is not what it was.
    pub(crate) fn retire_all(&self) {
        self.findings.forget_round_trip();
        if let Some(server) = self.server.upgrade() {
            server.retire();
        }
    }

    /// Leaves a host whose answer to a statement says that it serves nobody now.
    pub(crate) fn note_error(&self, session: &Session, error: &Error) {
        if error.code() == Some(NOT_READY) {
            self.preferred.store(session.origin.address + 1, Relaxed);
            self.retire_all();
        }
    }

    pub(super) fn credentials(&self) -> Result<Arc<Credentials>> {
        let (user, password) = match self.options.credentials.clone() {
            None => (self.target.user.clone(), self.target.password.clone()),
            Some(callback) => co::blocking(move || callback()).map_err(BoxError::from).flatten().map_err(|error| {
                Error::foreign(ErrorKind::Unreachable, error).explain(ErrorKind::Unreachable, "found no credentials")
            })?,
        };
        Ok(Arc::new(Credentials { user, password }))
    }

    pub(super) async fn log_in(&self, address: usize, credentials: &Credentials) -> Result<Connection> {
        let Credentials { user, password } = credentials;
        let (address, database) = (&self.target.addresses[address], self.target.database.as_deref());
        wire::log_in(Login {
            caches_columns: self.options.session_tracking,
            address,
            user,
            password,
            database,
            tls: self.tls.as_ref(),
        })
        .await
    }

    async fn open_any(&self, credentials: &Arc<Credentials>) -> Result<Session> {
        let (first, count) = (self.preferred.load(Relaxed), self.target.addresses.len());
        let attempts = (first..first + count).map(|place| place % count).map(|address| async move {
            self.open(address, credentials).await.map_err(|error| {
                let is_refusal = matches!(error.kind(), ErrorKind::Refused | ErrorKind::Server | ErrorKind::Config);
                let kind = if is_refusal { ErrorKind::Refused } else { ErrorKind::Unreachable };
                error.explain(kind, format_args!("cannot connect to {}", self.target.addresses[address]))
            })
        });
        let session = wire::first_success(attempts).await.map_err(|mut errors| {
            // A refusal says the most, so it gives the whole its kind and code.
            errors.sort_by_key(|error| error.kind() != ErrorKind::Refused);
            errors.into_iter().reduce(Error::and).expect("a URL has at least one address")
        })?;
        self.preferred.store(session.origin.address, Relaxed);
        self.keep_spare(&session.origin).await;
        Ok(session)
    }
}

impl Manager for MysqlManager {
    type Connection = Session;

    fn name(&self) -> String {
        self.target.addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
    }

    fn connect(&self) -> Result<Session, BoxError> {
        let no_answer = || {
            let problem = format!("cannot connect to {}: no answer in {:?}", self.name(), self.connect_timeout);
            Error::new(ErrorKind::Unreachable, problem)
        };
        Ok(co::wait(self.open_any(&self.credentials()?)).map_err(|error| Error::from_wait(error, no_answer))??)
    }

    fn check(&self, session: &mut Session) -> Result<(), BoxError> {
        co::wait(session.wire.ping())??;
        Ok(co::wait(self.keep_spare(&session.origin))?)
    }

    fn is_dead(&self, session: &mut Session) -> bool {
        session.wire.is_dead()
    }

    fn condition(&self, session: &mut Session) -> Condition {
        self.condition_of(session)
    }

    fn clean(&self, session: &mut Session) -> Result<(), BoxError> {
        Ok(co::wait(self.clean_up(session))??)
    }

    fn close(&self, session: Session) {
        static WARNINGS: co::host::Throttle = co::host::Throttle::new();
        let was_lost = session.wire.is_broken();
        match self.close_and_kill(session) {
            // The server has probably gone, and the statement with it.
            Err(error) if was_lost => tracing::info!(%error, "could not stop a statement whose connection was lost"),
            Err(error) => WARNINGS.warn(format_args!("could not stop an abandoned statement: {error}")),
            Ok(()) => {}
        }
    }

    fn peer_idle_timeout(&self, session: &Session) -> Duration {
        session.limits.wait_timeout
    }
}
