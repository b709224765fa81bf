//! What a handle knows: its connection, its transaction, and the statement that is under way.

use std::{
    panic::Location,
    sync::Arc,
    time::{Duration, Instant},
};

use may_swoole_pool::driver::Borrower;
use may_swoole_runtime::host;

use super::leftovers::Leftovers;
use crate::{
    Error, ErrorKind, Result,
    manager::{Lease, Server},
    servers::Servers,
    session::Session,
    sql::Verb,
    statement::Statement,
    timeout::interrupted,
    transaction::{Flags, Opener, Transaction},
    wire::{Traces, Wear},
};

/// After a pause this long, a held connection is looked at again, so that a write is not sent into a closed socket
/// and reported as "outcome unknown".
const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct State {
    pub line: &'static Location<'static>,
    /// `None` means the primary.
    pub replica: Option<usize>,
    pub has_read: bool,
    pub lease: Option<Lease>,
    pub leftovers: Leftovers,
    pub transaction: Transaction,
    pub running: Option<Running>,
    /// When the present call has used up the query timeout.
    pub deadline: Instant,
    /// Why the connection went, if it took session state along. Going on without that state would give wrong results.
    pub lost: Option<Error>,
}

/// The statement that is under way. It outlasts the call only for streamed rows, or if the wait was unwound.
pub(super) struct Running {
    /// `None` for the pool's own commands.
    pub statement: Option<Arc<Statement>>,
    pub started: Instant,
    pub stage: Stage,
    pub risk: Risk,
    /// Whether a new connection would lack something that the borrower relies on.
    pub relies_on_session: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Unsent,
    Sent,
    /// The caller is taking its rows one by one.
    Streaming,
}

/// Whether a statement may have committed something by the time that it ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Risk {
    None,
    /// Only if the server rejects the `START TRANSACTION` in the same write.
    IfBeginFails,
    Commits,
}

impl State {
    pub fn new(replica: Option<usize>, line: &'static Location<'static>) -> Self {
        let (leftovers, transaction) = (Leftovers::new(), Transaction::default());
        Self {
            line,
            replica,
            has_read: false,
            lease: None,
            leftovers,
            transaction,
            running: None,
            deadline: Instant::now(),
            lost: None,
        }
    }

    pub fn server<'a>(&self, servers: &'a Servers) -> &'a Server {
        servers.server(self.replica)
    }

    pub fn bind(&mut self, servers: &Servers, mut asked: Instant) -> Result<()> {
        while self.lease.is_none() {
            let (server, now) = (self.server(servers), Instant::now());
            match server.lease(Borrower::current(self.line), asked, now) {
                Ok(lease) => {
                    self.lease.insert(lease).last_used = now;
                    self.leftovers.note_new_connection();
                }
                Err(error) if self.replica.is_some() && error.is_unavailable() && server.is_down() => {
                    // Another replica could be behind the one that has answered already. The primary never is.
                    self.replica = servers.pick_replica().filter(|_| !self.has_read);
                    asked = Instant::now();
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Gives up a held connection that the server has closed during a pause.
    pub fn check_alive(&mut self, servers: &Servers, now: Instant) -> Result<()> {
        if !self.lease.as_ref().is_some_and(|session| now > session.last_used + PAUSE && session.wire.is_dead()) {
            return Ok(());
        }
        self.start(None, false, now);
        Err(self.lose(servers, Error::new(ErrorKind::ConnectionLost, "the server closed the connection")))
    }

    /// Starts the query timeout, and returns the time.
    pub fn start_call(&mut self, servers: &Servers) -> Instant {
        let now = Instant::now();
        self.deadline = host::later(now, self.server(servers).manager().options.query_timeout);
        now
    }

    pub fn start(&mut self, statement: Option<&Arc<Statement>>, has_effects: bool, started: Instant) {
        let Some(session) = &self.lease else { return };
        let (status, opener) = (session.wire.status(), self.transaction.opener());
        let is_uncommitted = opener.is_some() || self.transaction.is_raw() || !status.autocommits();
        let commits = has_effects && (!is_uncommitted || statement.is_none_or(|known| known.traits.may_commit));
        let has_own_insert_id = status.traces.contains(Traces::INSERT_ID) && !self.leftovers.is_untouched();
        self.running = Some(Running {
            risk: if commits { Risk::Commits } else { Risk::None },
            relies_on_session: status.wear >= Wear::Changed
                || (!status.autocommits() && opener != Some(Opener::Batch))
                || self.transaction.is_raw()
                || (opener.is_none() && has_own_insert_id),
            statement: statement.cloned(),
            started,
            stage: Stage::Unsent,
        });
    }

    /// Waits for one step of the running statement, until the call's deadline. An error ends the statement.
    pub fn drive<T>(&mut self, servers: &Servers, step: impl AsyncFnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let deadline = self.deadline;
        let result = host::wait_until(step(self), deadline);
        let started = self.running.as_ref().map_or(deadline, |running| running.started);
        result.map_err(|error| interrupted(error, started)).flatten().map_err(|error| self.fail(servers, error))
    }

    /// Takes note that the running statement has succeeded.
    pub fn finish(&mut self, servers: &Servers, has_rows: bool) {
        let (Some(running), Some(session)) = (self.conclude(servers), &mut self.lease) else { return };
        let status = session.wire.status_mut();
        let flags = Flags { is_open: status.in_transaction(), has_crossed: status.crossed_transaction };
        let Some(statement) = running.statement else { return self.transaction.note_flags(flags) };
        self.has_read = true;
        self.leftovers.note_success(status, statement.traits, has_rows);
        self.transaction.note_success(statement.traits, flags, || format!("{:?}", statement.outline()));
    }

    /// The bookkeeping that is due however the running statement ended.
    pub fn conclude(&mut self, servers: &Servers) -> Option<Running> {
        let (running, now) = (self.running.take()?, Instant::now());
        if let Some(session) = &mut self.lease {
            session.last_used = now;
        }
        if let Some(statement) = running.statement.as_ref().filter(|_| running.stage != Stage::Unsent) {
            let manager = self.server(servers).manager();
            manager.activity.record_query(statement, self.line, running.started, now);
            if statement.traits.outdates_catalog {
                manager.note_schema_change();
            }
        }
        Some(running)
    }

    /// Starts the call that runs `statement`, if that may run, and returns the time.
    pub fn check_usable(&mut self, servers: &Servers, statement: &Statement) -> Result<Instant> {
        let (now, traits) = (self.start_call(servers), statement.traits);
        self.catch_up(servers)?;
        // A ping would overwrite what such a statement has come to read. It can do no harm, and its own flags will do.
        let only_inspects =
            traits.reads_diagnostics && !traits.may_commit && !traits.runs_stored_code && traits.verb != Verb::Write;
        if !only_inspects {
            self.ask_if_unsure(servers)?;
        }
        self.transaction.admit(traits.verb)?;
        self.check_session().map(|()| now)
    }

    pub fn check_session(&self) -> Result<()> {
        self.lost.clone().map_or(Ok(()), |cause| {
            Err(cause.explain(ErrorKind::ConnectionLost, "the connection went, and its session state with it"))
        })
    }

    pub fn set_stage(&mut self, stage: Stage) {
        if let Some(running) = &mut self.running {
            running.stage = stage;
        }
    }

    /// The connection of a handle that is known to have one.
    pub fn session(&mut self) -> &mut Session {
        self.lease.as_mut().expect("a running statement has a connection")
    }

    pub fn can_start_over(&self) -> bool {
        self.lost.is_none() && self.transaction.check_not_ended().is_ok()
    }
}

impl Drop for State {
    fn drop(&mut self) {
        let (Some(session), Some(running)) = (&mut self.lease, &self.running) else { return };
        if running.stage != Stage::Streaming {
            return session.wire.status_mut().raise(Wear::Spent);
        }
        // A short result has mostly arrived whole, and skipping it saves the connection.
        while matches!(session.wire.buffered_event(), Ok(Some(_))) {}
        if running.risk == Risk::Commits {
            session.must_drain = true;
            session.wire.status_mut().raise(Wear::Doubtful);
        }
    }
}
