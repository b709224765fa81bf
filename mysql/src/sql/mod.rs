//! Reads SQL text: what a statement can do to its connection, and where its parameters are.

mod builtins;
mod catalog;
mod classify;
mod effects;
mod paging;
mod parameters;
mod scan;
#[cfg(test)]
mod tests;
mod tokens;

pub(crate) use catalog::Catalog;
pub(crate) use classify::{Traits, Verb, classify, is_about_temporary_table};
pub(crate) use paging::Paging;
pub(crate) use parameters::{Place, Placeholders, may_change_quoting};
pub(crate) use tokens::Escapes;
#[cfg(feature = "sea-query")]
pub(crate) use {parameters::locate, tokens::Token};
