//! Binds parameters to a statement, and decides whether it is prepared or sent as text.

use std::{
    hash::{DefaultHasher, Hasher},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed},
    },
};

use super::{Protocol, Statement};
use crate::{
    Error, ErrorKind, Params, Result,
    params::{Argument, inlined_len},
    sql::Verb,
    wire::execute_len,
};

/// A statement with its parameters.
pub(crate) struct Request {
    pub statement: Arc<Statement>,
    /// Names the prepared statement that it needs in each connection's cache.
    pub key: u64,
    pub values: Vec<Argument>,
    /// Further sets of parameters. All runs then go out as one text.
    pub more_values: Vec<Vec<Argument>>,
    /// How many of its rows the caller wants.
    pub keep: u64,
    is_text: bool,
}

impl Request {
    pub fn new(statement: Arc<Statement>, params: Params, keep: u64, emulates_prepares: bool) -> Result<Self> {
        let values = params.bind(&statement.placeholders).map_err(|problem| Error::new(ErrorKind::Usage, problem))?;
        let is_text = emulates_prepares
            || statement.protocol == Protocol::Text
            || statement.preparing.is_impossible.load(Relaxed)
            // MySQL 8.0 announces such a parameter and never describes it, so its reply would seem to have no end.
            || statement.placeholders.has_sort_key
            // Each length of a list would need a prepared statement of its own.
            || values.iter().any(|value| matches!(value, Argument::List(_)))
            // MySQL cannot prepare many of these, and its refusal would replace what `SHOW WARNINGS` is to show.
            || (values.is_empty() && !matches!(statement.traits.verb, Verb::Select | Verb::Write));
        let key = statement.preparing.key_for(&values, statement.traits.shareable);
        Ok(Self { key, values, more_values: Vec::new(), statement, keep, is_text })
    }

    /// Whether the server is asked to prepare it.
    pub fn is_prepared(&self) -> bool {
        !self.is_text && self.more_values.is_empty()
    }

    /// Makes later requests for its statement go as text.
    pub fn note_unpreparable(&self) {
        self.statement.preparing.is_impossible.store(true, Relaxed);
    }

    pub fn runs(&self) -> impl Iterator<Item = &[Argument]> {
        std::iter::once(&self.values).chain(&self.more_values).map(Vec::as_slice)
    }

    /// The size of the largest packet that it needs, or a little more.
    pub fn bytes(&self) -> usize {
        if self.is_prepared() { execute_len(&self.values).max(self.statement.sql.len() + 1) } else { self.text_bytes() }
    }

    pub fn text_bytes(&self) -> usize {
        self.runs().map(|values| self.statement.sql.len() + 1 + values.iter().map(inlined_len).sum::<usize>()).sum()
    }
}

/// What is known about preparing one statement.
pub(super) struct Preparing {
    /// Names it in each connection's cache of prepared statements, while its parameters have their usual types.
    key: u64,
    /// The first [`type_of`] that each parameter had, other than `NULL`.
    usual_types: OnceLock<Box<[AtomicU8]>>,
    is_impossible: AtomicBool,
}

impl Preparing {
    pub fn new() -> Self {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        Self { key: NEXT_KEY.fetch_add(1, Relaxed), usual_types: OnceLock::new(), is_impossible: false.into() }
    }

    /// MySQL converts parameters to the types that earlier runs gave a prepared statement: after `name = ?` has had
    /// a number, every word compares as 0. So values of other types get a prepared statement of their own.
    fn key_for(&self, values: &[Argument], is_shareable: bool) -> u64 {
        let types = || values.iter().map(|value| type_of(value, is_shareable));
        let usual_types = self.usual_types.get_or_init(|| values.iter().map(|_| AtomicU8::new(NO_TYPE)).collect());
        let is_usual = |(usual, given): (&AtomicU8, u8)| {
            given == NO_TYPE
                || usual.load(Relaxed) == given
                || usual.compare_exchange(NO_TYPE, given, Relaxed, Relaxed).is_ok()
        };
        if usual_types.len() == values.len() && usual_types.iter().zip(types()).all(is_usual) {
            return self.key;
        }
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(self.key);
        types().for_each(|kind| hasher.write_u8(kind));
        hasher.finish()
    }
}

const NO_TYPE: u8 = 0;

/// A statement whose text parameter MySQL has converted is not used again, except by the other reads of one batch. For
/// those, text counts as the type that it would become.
fn type_of(value: &Argument, is_shareable: bool) -> u8 {
    use mysql_common::constants::ColumnType::*;
    let kind = match value {
        Argument::Null | Argument::List(_) => return NO_TYPE,
        Argument::Bytes(text) if is_shareable && value.is_numeric_text() => match text {
            _ if text.contains(&b':') => MYSQL_TYPE_TIMESTAMP,
            _ if str::from_utf8(text).is_ok_and(|text| text.trim().parse::<i64>().is_ok()) => MYSQL_TYPE_VAR_STRING,
            _ if text.contains(&b'e') || text.contains(&b'E') => MYSQL_TYPE_STRING,
            _ => MYSQL_TYPE_VARCHAR,
        },
        _ => value.column_type(),
    };
    kind as u8
}
