//! The parameters of a statement: Rust values, their placeholders, and their form as SQL literals.

mod argument;
#[cfg(feature = "sea-query")]
mod built;
mod convert;
mod literal;
mod param;
mod set;
#[cfg(test)]
mod tests;

pub(crate) use argument::Argument;
#[cfg(feature = "sea-query")]
pub(crate) use built::from_built;
pub(crate) use literal::{Quoting, inline, inlined_len, time_as_text};
pub use param::{IntoParam, Param};
pub use set::Params;
