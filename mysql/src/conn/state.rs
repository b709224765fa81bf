//! One borrower's use of the pool: when it takes a connection, and the course of each statement.

use std::{
    panic::Location,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use may_swoole_pool::driver::Borrower;
use may_swoole_runtime::host;

use super::leftovers::{Clearing, Leftovers};
use crate::{
    Error, ErrorKind, Result,
    manager::{Lease, Server},
    servers::Servers,
    session::{Abilities, Session},
    shared::{self, Lanes},
    sql::Verb,
    statement::{Request, Statement},
    timeout::{check_interrupt, interrupted, query_timeout},
    transaction::{BEGIN, Flags, Opener, Transaction},
    wire::{Reply, RowSink, Traces, Wear},
};

/// After a pause this long, a held connection is looked at again, so that a write is not sent into a closed socket
/// and reported as "outcome unknown".
const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct State {
    pub line: &'static Location<'static>,
    /// `None` means the primary.
    pub replica: Option<usize>,
    has_read: bool,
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

    pub fn run(&mut self, servers: &Servers, request: Request) -> Result<Reply> {
        self.run_into(servers, request, None)
    }

    /// On the borrower's own connection, `sink` gets the rows in place of the reply.
    pub fn run_into(&mut self, servers: &Servers, request: Request, sink: Option<&mut dyn RowSink>) -> Result<Reply> {
        let asked = self.check_usable(servers, &request.statement)?;
        let server = self.server(servers);
        if !(self.lease.is_none() && self.transaction.is_outside() && Lanes::admit(server, &request, asked)) {
            return self.run_alone(servers, &request, asked, sink);
        }
        check_interrupt()?;
        let request = Arc::new(request);
        let Some(result) = servers.lanes(self.replica).read(server, &request, asked, self.line) else {
            // It keeps its place in the queue, unless a stall has used up the time in which it may wait there.
            let asked = if asked.elapsed() < server.settings().acquire_timeout { asked } else { Instant::now() };
            return self.run_alone(servers, &request, asked, sink);
        };
        server.manager().activity.record_query(&request.statement, self.line, asked, Instant::now());
        self.has_read = true;
        result.inspect(|reply| self.leftovers.note_shared_read(reply.row_count))
    }

    // Not inlined, so that its large futures do not deepen the stack of every shared read.
    #[inline(never)]
    fn run_alone(
        &mut self,
        servers: &Servers,
        request: &Request,
        asked: Instant,
        mut sink: Option<&mut dyn RowSink>,
    ) -> Result<Reply> {
        let (manager, statement) = (self.server(servers).manager(), &request.statement);
        let may_rate = statement.traits.shareable && manager.shares_reads();
        let mut read = async |session: &mut Session| match &mut sink {
            Some(sink) => session.wire.reply_into(*sink).await,
            None => session.wire.reply(request.keep).await,
        };
        let reply = self.send(servers, request, asked, async |session| {
            if may_rate && !statement.is_fit_to_share() && !session.wire.status().has_state() {
                shared::read_and_rate(manager, session, statement, &mut read).await
            } else {
                read(session).await
            }
        })?;
        self.finish(servers, reply.ends_with_set);
        Ok(reply)
    }

    /// Sends a statement on the borrower's own connection, and calls `read` for its reply. On success the caller
    /// calls [`Self::finish`] once the reply has ended.
    pub fn send<T>(
        &mut self,
        servers: &Servers,
        request: &Request,
        asked: Instant,
        mut read: impl AsyncFnMut(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let (statement, manager) = (&request.statement, self.server(servers).manager());
        if let Err(error) = self.check_alive(servers, asked)
            && (!self.can_start_over() || statement.traits.reads_diagnostics)
        {
            return Err(error);
        }
        let (mut started, mut first_loss) = (asked, None::<(Error, Instant)>);
        loop {
            if self.lease.is_none() {
                let wanted = Instant::now();
                self.bind(servers, started)?;
                started = Instant::now();
                // The wait for a connection has a limit of its own.
                self.deadline += started - wanted;
            }
            check_interrupt()?;
            if started >= self.deadline {
                return Err(query_timeout(manager.options.query_timeout));
            }
            if let Some((cause, at)) = &first_loss {
                self.check_repeatable(servers, statement, cause, *at)?;
            }
            let is_cleared = match self.clear_variables(servers, statement, started) {
                Err(error) if error.kind() == ErrorKind::ConnectionLost && self.can_start_over() => continue,
                result => result?,
            };
            self.start(Some(statement), !statement.traits.repeatable, started);
            let is_catalog_overdue = self.server(servers).manager().catalog.is_overdue(started);
            let result = self.drive(servers, async |state| {
                state.queue(request, is_cleared).await?;
                if is_catalog_overdue {
                    state.session().wire.status_mut().traces |= Traces::STORED_CODE;
                }
                read(state.session()).await
            });
            match result {
                Err(error)
                    if error.kind() == ErrorKind::ConnectionLost
                        && statement.traits.repeatable
                        && first_loss.is_none()
                        && self.can_start_over() =>
                {
                    tracing::debug!(%error, "sending a read again on another connection");
                    started = Instant::now();
                    first_loss = Some((error, started));
                }
                result => return result,
            }
        }
    }

    /// Queues the running statement, and ahead of it whatever it needs.
    async fn queue(&mut self, request: &Request, is_cleared: bool) -> Result<()> {
        let Self { lease: Some(session), running: Some(running), leftovers, transaction, .. } = self else {
            unreachable!("a running statement has a connection");
        };
        let traits = request.statement.traits;
        leftovers.hide(session, traits, is_cleared, !transaction.is_outside()).await?;
        session.make_ready(request).await?;
        let openings = transaction.take_openings();
        for opening in &openings {
            session.wire.send_ahead(opening).await?;
        }
        // An error does not stop the commands behind it. If an opening fails, the connection is given up, which undoes
        // the statement only if it ran in a transaction and did not commit that.
        if !openings.is_empty() && !traits.repeatable {
            let status = session.wire.status();
            let is_sure_to_begin =
                openings[0] == BEGIN && session.abilities.contains(Abilities::ALWAYS_BEGINS) && !status.has_state();
            if traits.may_commit || !(status.in_transaction() || is_sure_to_begin) {
                session.wire.settle().await?;
            } else if !status.in_transaction() {
                running.risk = Risk::IfBeginFails;
            }
        }
        session.queue(request);
        running.stage = Stage::Sent;
        Ok(())
    }

    /// Resets the connection if the borrower could otherwise read variables of an earlier one. Returns whether the
    /// connection is now known to have none.
    fn clear_variables(&mut self, servers: &Servers, next: &Statement, now: Instant) -> Result<bool> {
        let (manager, line) = (self.server(servers).manager(), self.line);
        match self.leftovers.clearing(next.traits, || manager.variable_readers.read().contains(line)) {
            Clearing::None => return Ok(false),
            Clearing::TooLate => {
                manager.variable_readers.write().insert(line);
                return Ok(false);
            }
            Clearing::Reset if self.session().wire.status().wear == Wear::Fresh => {}
            Clearing::Reset => {
                self.leftovers.note_new_connection();
                self.start(None, false, now);
                // A session that is half set up must serve nobody.
                self.drive(servers, async |state| {
                    let reset = manager.reset(state.session()).await;
                    reset.map_err(|error| error.explain(ErrorKind::ConnectionLost, "could not reset the connection"))
                })?;
                self.conclude(servers);
            }
        }
        Ok(true)
    }

    /// Makes sure that a read whose reply was `lost` ran no view that is newer than the catalog.
    fn check_repeatable(
        &mut self,
        servers: &Servers,
        statement: &Statement,
        cause: &Error,
        lost: Instant,
    ) -> Result<()> {
        let manager = self.server(servers).manager();
        self.start(None, false, Instant::now());
        self.drive(servers, async |state| manager.read_catalog_after(state.session(), lost).await)?;
        self.conclude(servers);
        if !manager.statements.traits_now(&statement.sql).repeatable {
            return Err(super::failure::outcome_unknown(cause.clone()));
        }
        manager.activity.retries.fetch_add(1, Relaxed);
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

    fn can_start_over(&self) -> bool {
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
