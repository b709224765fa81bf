//! Gives the rows of a reply the shape that the caller asked for.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::{
    FromRow, Result, Row,
    wire::{Reply, RowSink},
};

/// The converted rows of a first result set, or how the first one that did not fit failed. A panic waits for the end
/// of the reply, since unwinding from the middle would cut the statement short.
pub(super) struct Collected<T>(std::thread::Result<Result<Vec<T>>>);

impl<T: FromRow> Collected<T> {
    pub fn new() -> Self {
        Self(Ok(Ok(Vec::new())))
    }

    /// A shared read brings its rows along in the reply.
    pub fn finish(mut self, reply: Result<Reply>) -> Result<Vec<T>> {
        let outcome = reply.map(|reply| {
            let end = reply.set_ends.first().copied().unwrap_or(usize::MAX);
            reply.rows.into_iter().take(end).for_each(|row| self.push(row));
        });
        outcome.and(self.0.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

impl<T: FromRow> RowSink for Collected<T> {
    fn clear(&mut self) {
        *self = Self::new();
    }

    fn push(&mut self, row: mysql_common::Row) {
        let Ok(Ok(rows)) = &mut self.0 else { return };
        match catch_unwind(AssertUnwindSafe(|| convert(row))) {
            Ok(Ok(row)) => rows.push(row),
            Ok(Err(error)) => self.0 = Ok(Err(error)),
            Err(panic) => self.0 = Err(panic),
        }
    }
}

pub(super) fn convert<T: FromRow>(row: mysql_common::Row) -> Result<T> {
    Ok(T::from_row(Row::new(row))?)
}

pub(super) fn first_row<T: FromRow>(mut reply: Reply) -> Result<Option<T>> {
    reply.rows.pop().filter(|_| reply.set_ends.first() != Some(&0)).map(convert).transpose()
}

pub(super) fn all_sets(reply: Reply) -> Vec<Vec<Row>> {
    let last_end = reply.ends_with_set.then_some(reply.rows.len());
    let (mut rows, mut start) = (reply.rows.into_iter().map(Row::new), 0);
    let ends = reply.set_ends.into_iter().chain(last_end);
    ends.map(|end| rows.by_ref().take(end - std::mem::replace(&mut start, end)).collect()).collect()
}
