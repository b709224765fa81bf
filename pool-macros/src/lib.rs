//! The attribute and derive macros of may_swoole. Use them through that crate.

mod errors;
mod from_row;
mod params;
mod with_conn;

use proc_macro::TokenStream;

/// Lends a function a pooled connection, and takes it back however the function ends.
///
/// The function declares a `&Conn` parameter, which its callers do not pass: MySQL's `pool::Conn`, or a
/// `pool::generic::Conn<M>` of any other manager. If the type has another name, call the parameter `conn`. The function
/// returns a `Result` whose error has `From<pool::Error>`. A call suspends while it waits for the pool or the database.
///
/// | Option | Meaning |
/// |---|---|
/// | `pool = <expression>` | The pool to use: a field, an argument or a static. Otherwise the default pool. |
/// | `transaction` | Commit on `Ok`, and roll back on anything else. Inside a transaction, use a savepoint. |
/// | `isolation = <level>` | A transaction at `read_uncommitted`, `read_committed`, `repeatable_read` or `serializable`. |
/// | `read_only` | Refuse writes, and use a replica if the pool has one. |
/// | `retry = N` | A transaction that runs up to `N` more times after a conflict such as a deadlock, if it is the outermost. |
///
/// `may_swoole::guide::with_conn` has examples and the rules for nesting.
#[proc_macro_attribute]
pub fn with_conn(options: TokenStream, item: TokenStream) -> TokenStream {
    with_conn::expand(options.into(), item.into()).into()
}

/// Reads each field of a struct from the column of the same name. Other columns are ignored.
///
/// `#[row(rename = "column")]` on a field names another column. `may_swoole::guide::rows` has examples.
#[proc_macro_derive(FromRow, attributes(row))]
pub fn derive_from_row(item: TokenStream) -> TokenStream {
    from_row::expand(&syn::parse_macro_input!(item)).into()
}

/// Makes a struct, or a reference to it, serve as named parameters: each field is the `:name` of its own name.
///
/// `#[param(rename = "name")]` on a field gives it another, and `#[param(skip)]` leaves it out.
/// `may_swoole::guide::sql` has examples.
#[proc_macro_derive(Params, attributes(param))]
pub fn derive_params(item: TokenStream) -> TokenStream {
    params::expand(&syn::parse_macro_input!(item)).into()
}
