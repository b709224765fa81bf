//! One borrower's use of the pool: when it takes a connection, and the course of each statement.

use std::{
    panic::Location,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use may_swoole_pool::driver::Borrower;
use may_swoole_runtime as co;

use super::leftovers::Leftovers;
use crate::{
    Error, ErrorKind, Result,
    manager::{Lease, Server},
    servers::Servers,
    session::Session,
    shared::{self, Lanes},
    sql::{Traits, Verb},
    statement::{Request, Statement},
    timeout::{check_interrupt, interrupted},
    transaction::Transaction,
    wire::{Reply, RowSink},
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
    /// Why the connection went, if it took session state along. Going on without that state would give wrong results.
    pub lost: Option<Error>,
}

/// The statement that is under way. It outlasts the call only for streamed rows, or if the wait was unwound.
pub(super) struct Running {
    /// `None` for the pool's own transaction control.
    pub statement: Option<Arc<Statement>>,
    pub started: Instant,
    pub is_sent: bool,
    pub is_streaming: bool,
    /// Whether something may be committed by the time that it ends.
    pub could_commit: bool,
    /// Whether a new connection would lack something that the borrower relies on.
    pub relies_on_session: bool,
}

impl State {
    pub fn new(replica: Option<usize>, line: &'static Location<'static>) -> Self {
        let (leftovers, transaction) = (Leftovers::new(), Transaction::default());
        Self { line, replica, has_read: false, lease: None, leftovers, transaction, running: None, lost: None }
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
        self.check_usable(servers, &request.statement)?;
        let (server, asked) = (self.server(servers), Instant::now());
        if !(self.lease.is_none() && self.transaction.is_outside() && Lanes::admit(server, &request)) {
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
        let traits = request.statement.traits;
        let mut started = asked;
        if let Err(error) = self.check_alive(servers, asked)
            && (!self.can_start_over() || traits.reads_diagnostics)
        {
            return Err(error);
        }
        let mut may_retry = traits.repeatable && !traits.reads_diagnostics;
        loop {
            if self.lease.is_none() {
                self.bind(servers, started)?;
                started = Instant::now();
            }
            check_interrupt()?;
            self.start(Some(&request.statement), !traits.repeatable, started);
            let result = self.drive(servers, async |state| {
                let Self { lease: Some(session), running: Some(running), leftovers, transaction, .. } = state else {
                    unreachable!("it has a lease and started");
                };
                session.make_ready(request).await?;
                leftovers.hide(&mut session.wire, traits).await?;
                transaction.catch_up(session, traits).await?;
                session.queue(request);
                running.is_sent = true;
                read(session).await
            });
            match result {
                Err(error) if may_retry && error.kind() == ErrorKind::ConnectionLost && self.can_start_over() => {
                    tracing::debug!(%error, "sending a read again on another connection");
                    self.server(servers).manager().activity.retries.fetch_add(1, Relaxed);
                    (may_retry, started) = (false, Instant::now());
                }
                result => return result,
            }
        }
    }

    /// Gives up a held connection that the server has closed during a pause.
    pub fn check_alive(&mut self, servers: &Servers, now: Instant) -> Result<()> {
        if !self.lease.as_ref().is_some_and(|session| now > session.last_used + PAUSE && session.wire.is_dead()) {
            return Ok(());
        }
        self.start(None, false, now);
        Err(self.lose(servers, Error::new(ErrorKind::ConnectionLost, "the server closed the connection")))
    }

    pub fn start(&mut self, statement: Option<&Arc<Statement>>, has_effects: bool, started: Instant) {
        let Some(session) = &self.lease else { return };
        let status = session.wire.status();
        let is_managed = !self.transaction.is_outside();
        let is_uncommitted = is_managed || status.in_transaction() || status.borrower_defers_commit();
        let has_own_insert_id = status.has_insert_id && !self.leftovers.is_untouched();
        self.running = Some(Running {
            could_commit: has_effects && (!is_uncommitted || statement.is_none_or(|known| known.traits.may_commit)),
            relies_on_session: status.has_state()
                || self.transaction.is_inside_raw_one
                || (!is_managed && (status.in_transaction() || has_own_insert_id)),
            statement: statement.cloned(),
            started,
            is_sent: false,
            is_streaming: false,
        });
    }

    /// Waits for one step of the running statement, under the query timeout. An error ends the statement.
    pub fn drive<T>(&mut self, servers: &Servers, step: impl AsyncFnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let limit = self.server(servers).manager().options.query_timeout;
        let result = co::wait_timeout(step(self), limit);
        let started = self.running.as_ref().map_or_else(Instant::now, |running| running.started);
        result.map_err(|error| interrupted(error, started)).flatten().map_err(|error| self.fail(servers, error))
    }

    /// Takes note that the running statement has succeeded.
    pub fn finish(&mut self, servers: &Servers, has_rows: bool) {
        let Some(statement) = self.conclude(servers).and_then(|running| running.statement) else { return };
        let Some(session) = &mut self.lease else { return };
        self.has_read = true;
        self.leftovers.note_own_statement(session.wire.status_mut(), statement.traits, has_rows);
        self.transaction.note_success(session.wire.status(), &statement);
    }

    /// The bookkeeping that is due however the running statement ended.
    pub fn conclude(&mut self, servers: &Servers) -> Option<Running> {
        let (running, now) = (self.running.take()?, Instant::now());
        if let Some(session) = &mut self.lease {
            session.last_used = now;
        }
        if let Some(statement) = running.statement.as_ref().filter(|_| running.is_sent) {
            let manager = self.server(servers).manager();
            manager.activity.record_query(statement, self.line, running.started, now);
            if statement.traits.outdates_catalog {
                manager.note_schema_change();
            }
        }
        Some(running)
    }

    pub fn check_usable(&mut self, servers: &Servers, statement: &Statement) -> Result<()> {
        self.end_abandoned(servers)?;
        // Looking would overwrite what such a statement has come to read, and it can do no harm.
        let Traits { verb, reads_diagnostics, may_commit, .. } = statement.traits;
        if !reads_diagnostics || may_commit || verb == Verb::Write {
            self.look_for_marker(servers)?;
        }
        self.transaction.check_open(statement)?;
        self.check_session()
    }

    pub fn check_session(&self) -> Result<()> {
        self.lost.clone().map_or(Ok(()), |cause| {
            Err(cause.explain(ErrorKind::ConnectionLost, "the connection went, and its session state with it"))
        })
    }

    pub fn mark_sent(&mut self) {
        if let Some(running) = &mut self.running {
            running.is_sent = true;
        }
    }

    /// The connection of a handle that is known to have one.
    pub fn session(&mut self) -> &mut Session {
        self.lease.as_mut().expect("a running statement has a connection")
    }

    fn can_start_over(&self) -> bool {
        self.lost.is_none() && !self.transaction.has_ended()
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if let (Some(session), Some(running)) = (&mut self.lease, &self.running) {
            session.must_drain = running.is_streaming && running.could_commit;
            // A short result has mostly arrived whole, and skipping it saves the connection.
            while running.is_streaming && matches!(session.wire.buffered_event(), Ok(Some(_))) {}
            session.wire.status_mut().doubtful |= running.could_commit;
        }
    }
}
