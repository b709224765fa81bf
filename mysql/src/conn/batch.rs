//! One write with many sets of parameters.

use std::{mem::discriminant, time::Instant};

use mysql_common::{Value, params::Params};

use super::{Conn, state::State};
use crate::{
    Result,
    servers::Servers,
    sql::Verb,
    statement::Request,
    wire::{MOST_PIPELINED_BYTES, Outcome},
};

const MOST_WRITES: usize = 1024;

impl Conn {
    /// Runs a prepared statement once for each set of parameters, and stops at the first error. Suspends.
    ///
    /// An `INSERT`, `UPDATE`, `DELETE` or `REPLACE` runs in a [transaction](Self::transaction), so that all of the
    /// batch is applied or none. Many runs share a round trip, except that in a transaction begun by SQL
    /// only inserts into MariaDB do.
    /// Afterwards [`Self::affected_rows`] is the total, and [`Self::last_insert_id`] is that of the first run.
    pub fn exec_batch<P: Into<Params>>(&self, sql: impl AsRef<str>, params: impl IntoIterator<Item = P>) -> Result<()> {
        // The iterator is the user's code, which may use this connection, so it runs between borrows.
        let mut requests = params.into_iter().map(|params| {
            let params = params.into();
            self.request(&*self.state()?, sql.as_ref(), Some(params), 0)
        });
        let Some(first) = requests.next().transpose()? else { return Ok(()) };
        let is_write = matches!(first.statement.traits.verb, Verb::Write);
        let run_all = |_: &Self| {
            let mut total = self.state()?.run(&self.0.servers, first)?.outcome;
            let (mut window, mut bytes) = (Vec::<Request>::new(), 0);
            for request in requests {
                let request = request?;
                let size = request.bytes_once_prepared();
                let is_full = window.len() == MOST_WRITES || bytes + size > MOST_PIPELINED_BYTES;
                if window.first().is_some_and(|first| !is_write || is_full || first.key != request.key) {
                    self.state()?.run_window(&self.0.servers, std::mem::take(&mut window), &mut total)?;
                    bytes = 0;
                }
                bytes += size;
                window.push(request);
            }
            self.state()?.run_window(&self.0.servers, window, &mut total)?;
            self.0.outcome.set(total);
            Ok(())
        };
        if is_write { self.atomically(run_all) } else { run_all(self) }
    }
}

impl State {
    fn run_window(&mut self, servers: &Servers, window: Vec<Request>, total: &mut Outcome) -> Result<()> {
        let mut add = |outcome: Outcome| {
            total.affected_rows += outcome.affected_rows;
            total.warnings = total.warnings.saturating_add(outcome.warnings);
        };
        if self.lease.as_ref().is_some_and(|session| session.wire.can_execute_in_bulk) && suits_bulk(&window) {
            let bulk = window.into_iter().reduce(|mut bulk, request| {
                bulk.more_values.push(request.values);
                bulk
            });
            return bulk.map_or(Ok(()), |bulk| self.run(servers, bulk).map(|reply| add(reply.outcome)));
        }
        // Should one write end the transaction, those behind it must not commit by themselves.
        let may_pipeline =
            self.lease.as_ref().is_some_and(|session| session.wire.pipelines && !session.wire.status().autocommits());
        let [first, rest @ ..] = &window[..] else { return Ok(()) };
        if rest.is_empty() || !may_pipeline {
            return window
                .into_iter()
                .try_for_each(|request| self.run(servers, request).map(|reply| add(reply.outcome)));
        }
        self.check_usable(servers, &first.statement)?;
        let outcomes = self.send(servers, first, Instant::now(), async |session| {
            let checked = rest.iter().try_for_each(|request| session.check_parameters(request));
            rest.iter().filter(|_| checked.is_ok()).for_each(|request| session.queue(request));
            let mut outcomes = Vec::with_capacity(window.len());
            while session.wire.is_busy() {
                match session.wire.reply(0).await {
                    Ok(reply) => outcomes.push(reply.outcome),
                    Err(error) if session.wire.is_broken() => return Err(error),
                    Err(error) => {
                        let _ = session.wire.settle().await;
                        return Err(error);
                    }
                }
            }
            checked.map(|()| outcomes)
        })?;
        self.finish(servers, true);
        outcomes.into_iter().for_each(add);
        Ok(())
    }
}

/// A bulk command states each parameter's type once, and MariaDB takes it for some statements only.
fn suits_bulk(window: &[Request]) -> bool {
    let Some(first) = window.first() else { return false };
    let has_one_type = |place: usize| {
        let values = window.iter().map(|request| &request.values[place]).filter(|value| **value != Value::NULL);
        let mut types = values.map(discriminant);
        types.next().is_none_or(|first| types.all(|other| other == first))
    };
    first.statement.traits.is_plain_insert
        && !first.values.is_empty()
        && window.iter().all(|request| request.values.len() == first.values.len())
        && (0..first.values.len()).all(has_one_type)
}
