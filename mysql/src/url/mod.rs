//! Reads where and how to connect from a URL or a PDO data source name.
//!
//! A mistyped password can land in any field, so no error here repeats a value.

mod keys;
mod options;
mod syntax;
mod target;
#[cfg(test)]
mod tests;
mod tls;

pub(crate) use syntax::parse;
pub(crate) use target::{Address, Target, Tuning};
pub(crate) use tls::TlsMode;
