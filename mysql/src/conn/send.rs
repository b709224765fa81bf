//! The course of a statement: shared or alone, what goes ahead of it, and when it is sent again.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use super::{
    failure::outcome_unknown,
    leftovers::Clearing,
    state::{Risk, Stage, State},
};
use crate::{
    Error, ErrorKind, Result,
    servers::Servers,
    session::{Abilities, Session},
    shared::{self, Lanes},
    statement::{Request, Statement},
    timeout::{check_interrupt, query_timeout},
    transaction::BEGIN,
    wire::{Reply, RowSink, Traces, Wear},
};

impl State {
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
        // Ahead of the prepare. After one that fails, they would wipe its error from `SHOW ERRORS`.
        let openings = transaction.take_openings();
        for opening in &openings {
            session.wire.send_ahead(opening).await?;
        }
        session.make_ready(request).await?;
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
            return Err(outcome_unknown(cause.clone()));
        }
        manager.activity.retries.fetch_add(1, Relaxed);
        Ok(())
    }
}
