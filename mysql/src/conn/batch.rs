//! One statement with many sets of parameters.

use super::Conn;
use crate::{
    Params, Result,
    params::Argument,
    sql::{Place, Verb},
    statement::Request,
    wire::Outcome,
};

/// Limits on the runs that go out together, and so share one query timeout.
const MOST_RUNS: usize = 256;
const MOST_BYTES: usize = 128 << 10;

impl Conn {
    /// Runs a statement once for each set of parameters, as a loop would, and stops at the first error. Suspends.
    ///
    /// An `INSERT`, `UPDATE`, `DELETE` or `REPLACE` runs in a [transaction](Self::transaction), so that all of the
    /// batch is applied or none. Up to 256 of its runs share a round trip, so `params` is read ahead.
    /// Afterwards [`Self::affected_rows`] is the total, and [`Self::last_insert_id`] is that of the first run.
    pub fn exec_batch<P: Into<Params>>(&self, sql: impl AsRef<str>, params: impl IntoIterator<Item = P>) -> Result<()> {
        // The iterator is the user's code, which may use this connection, so it runs between borrows.
        let mut requests = params.into_iter().map(|params| {
            let params = params.into();
            self.request(&*self.state()?, sql.as_ref(), Some(params), 0)
        });
        let Some(first) = requests.next().transpose()? else { return Ok(()) };
        let is_write = first.statement.traits.verb == Verb::Write;
        let run_all = |_: &Self| {
            let may_join = is_write && can_be_repeated_in_text(&first);
            // Alone, which shows that the text is one statement.
            let mut total = self.state()?.run(&self.0.servers, first)?.outcome;
            match self.room_for_runs()?.filter(|_| may_join) {
                Some(room) => self.run_joined(requests, room, &mut total)?,
                None => requests.try_for_each(|request| self.run_adding(request?, &mut total))?,
            }
            self.0.outcome.set(total);
            Ok(())
        };
        if is_write { self.atomically(run_all) } else { run_all(self) }
    }

    /// How many bytes of statements the connection takes at once, if it takes several.
    fn room_for_runs(&self) -> Result<Option<usize>> {
        let state = self.state()?;
        let session = state.lease.as_ref().filter(|session| session.wire.pipelines);
        Ok(session.map(|session| MOST_BYTES.min(session.limits.max_packet)))
    }

    /// Joins runs into texts of several statements. Unlike with pipelined commands, the server ends such a text at its
    /// first error.
    fn run_joined(
        &self,
        requests: impl Iterator<Item = Result<Request>>,
        room: usize,
        total: &mut Outcome,
    ) -> Result<()> {
        let (mut requests, mut joined, mut bytes) = (requests.peekable(), None::<Request>, 0);
        while let Some(request) = requests.next() {
            // The last runs alone, so that the session's warnings and `ROW_COUNT()` are what a loop leaves.
            let may_join = requests.peek().is_some() && request.as_ref().is_ok_and(means_the_same_in_text);
            let size = request.as_ref().map_or(0, Request::text_bytes);
            let is_full = |joined: &mut Request| joined.more_values.len() + 1 == MOST_RUNS || bytes + size >= room;
            if let Some(joined) = joined.take_if(|joined| !may_join || is_full(joined)) {
                self.run_adding(joined, total)?;
            }
            match &mut joined {
                Some(joined) => {
                    joined.more_values.push(request?.values);
                    bytes += size;
                }
                None if may_join => (joined, bytes) = (Some(request?), size),
                None => self.run_adding(request?, total)?,
            }
        }
        Ok(())
    }

    fn run_adding(&self, request: Request, total: &mut Outcome) -> Result<()> {
        total.add(self.state()?.run(&self.0.servers, request)?.outcome);
        Ok(())
    }
}

fn can_be_repeated_in_text(request: &Request) -> bool {
    let (sql, placeholders) = (&request.statement.sql, &request.statement.placeholders);
    // The command that lets a text hold several statements resets `ROW_COUNT()`.
    placeholders.end.is_some() && placeholders.always_holds() && !sql.to_ascii_lowercase().contains("row_count")
}

/// There is no literal for a `FLOAT`. In an expression, a parameter takes its type from what is around it and a literal
/// does not: MySQL computes with a quoted number as a double, and both servers treat `_binary` data unlike text.
fn means_the_same_in_text(request: &Request) -> bool {
    let placeholders = &request.statement.placeholders;
    let is_same = |(value, place): (&Argument, &Place)| match value {
        Argument::Float(_) => false,
        _ if *place == Place::Value => true,
        Argument::Temporal(..) => false,
        Argument::Bytes(bytes) => !value.is_numeric_text() && str::from_utf8(bytes).is_ok(),
        _ => true,
    };
    let places = placeholders.iter().map(|placeholder| &placeholder.place);
    request.values.len() == placeholders.len()
        && (!request.is_prepared() || request.values.iter().zip(places).all(is_same))
}
