//! Binds parameters to a statement.

use std::sync::Arc;

use mysql_common::{Value, params::Params};

use super::{Protocol, Statement};
use crate::{Error, ErrorKind, Result};

/// A statement with its parameters.
pub(crate) struct Request {
    pub statement: Arc<Statement>,
    /// Names the prepared statement that it needs in each connection's cache.
    pub key: u64,
    pub values: Vec<Value>,
    /// Further sets of parameters, for a server that takes them all in one command.
    pub more_values: Vec<Vec<Value>>,
    /// How many of its rows the caller wants.
    pub keep: u64,
}

impl Request {
    pub fn new(statement: Arc<Statement>, params: Params, keep: u64) -> Result<Self> {
        let values = params.into_values(Some(&statement.parameter_names));
        let values = values.map_err(|error| Error::foreign(ErrorKind::Usage, error.into()))?;
        Ok(Self { key: statement.key_for(&values), values, more_values: Vec::new(), statement, keep })
    }

    /// The size of the largest packet that it needs, or a little more.
    pub fn bytes(&self) -> usize {
        self.bytes_once_prepared().max(self.statement.sql.len() + 1)
    }

    pub fn bytes_once_prepared(&self) -> usize {
        match self.statement.protocol {
            Protocol::Text => self.statement.sql.len() + 1,
            Protocol::Prepared => self.values.iter().map(|value| value.bin_len() as usize + 3).sum::<usize>() + 12,
        }
    }
}
