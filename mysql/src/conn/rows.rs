//! Rows that are read from the socket as the caller asks for them.

use std::{cell::RefMut, fmt, marker::PhantomData};

use may_swoole_runtime::host;

use super::{
    Conn,
    shape::convert,
    state::{Stage, State},
};
use crate::{FromRow, Params, Result, timeout::interrupted, wire::Event};

/// The rows of a statement's first result set, from [`Conn::query_iter`] or [`Conn::exec_iter`].
///
/// `next` may suspend, each time for up to the query timeout. The connection can run nothing else while this exists.
/// If it is dropped early, the remaining rows are skipped before the next statement, which reports any error among
/// them; if none follows, a read is stopped on the server.
pub struct Rows<'a, T> {
    conn: &'a Conn,
    state: RefMut<'a, State>,
    /// Read already, so that a statement which fails outright fails at the call.
    first: Option<Event>,
    is_past_first_set: bool,
    row_type: PhantomData<fn() -> T>,
}

impl<'a, T> Rows<'a, T> {
    pub(super) fn start(conn: &'a Conn, sql: &str, params: Option<Params>) -> Result<Self> {
        let mut state = conn.state()?;
        let request = conn.request(&state, sql, params, u64::MAX)?;
        let asked = state.check_usable(&conn.0.servers, &request.statement)?;
        let first =
            state.send(&conn.0.servers, &request, asked, async |session| match session.wire.next_event().await? {
                Some(Event::Failed(error)) => Err(error),
                event => Ok(event),
            })?;
        state.set_stage(Stage::Streaming);
        Ok(Self { conn, state, first, is_past_first_set: false, row_type: PhantomData })
    }

    fn next_row(&mut self) -> Result<Option<mysql_common::Row>> {
        let servers = &self.conn.0.servers;
        let mut has_waited = false;
        while let Some(started) = self.state.running.as_ref().map(|running| running.started) {
            // While rows keep coming there is no wait that would notice a time limit or a cancel.
            host::check_interrupt().map_err(|error| self.state.fail(servers, interrupted(error, started)))?;
            let arrived =
                self.first.take().map_or_else(|| self.state.session().wire.buffered_event(), |first| Ok(Some(first)));
            let event = match arrived {
                Ok(None) => {
                    if !std::mem::replace(&mut has_waited, true) {
                        self.state.start_call(servers);
                    }
                    self.state.drive(servers, async |state| state.session().wire.next_event().await)?
                }
                Ok(event) => event,
                Err(error) => Some(Event::Failed(error)),
            };
            match event {
                Some(Event::Row) if self.is_past_first_set => {}
                Some(Event::Row) => {
                    return self.state.session().wire.row().map(Some).map_err(|error| self.state.fail(servers, error));
                }
                Some(Event::SetEnd) => self.is_past_first_set = true,
                Some(Event::Failed(error)) => return Err(self.state.fail(servers, error)),
                Some(Event::Done { outcome, ends_set }) => {
                    self.conn.0.outcome.set(outcome);
                    self.state.finish(servers, ends_set);
                }
                None => self.state.finish(servers, true),
            }
        }
        Ok(None)
    }
}

impl<T: FromRow> Iterator for Rows<'_, T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        self.next_row().transpose().map(|row| convert(row?))
    }
}

impl<T> fmt::Debug for Rows<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").finish_non_exhaustive()
    }
}
