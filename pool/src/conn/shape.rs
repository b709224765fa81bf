//! Gives the rows of a reply the shape that the caller asked for.

use crate::{
    FromRow, Result, Row,
    wire::{Reply, RowSink},
};

/// The converted rows of a first result set, or the error of the first one that did not fit.
pub(super) struct Collected<T>(Result<Vec<T>>);

impl<T: FromRow> Collected<T> {
    pub fn new() -> Self {
        Self(Ok(Vec::new()))
    }

    /// A shared read brings its rows along in the reply.
    pub fn finish(mut self, reply: Reply) -> Result<Vec<T>> {
        let end = reply.set_ends.first().copied().unwrap_or(usize::MAX);
        reply.rows.into_iter().take(end).for_each(|row| self.push(row));
        self.0
    }
}

impl<T: FromRow> RowSink for Collected<T> {
    fn clear(&mut self) {
        *self = Self::new();
    }

    fn push(&mut self, row: mysql_common::Row) {
        if let Ok(rows) = &mut self.0
            && let Err(error) = convert(row).map(|row| rows.push(row))
        {
            self.0 = Err(error);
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
