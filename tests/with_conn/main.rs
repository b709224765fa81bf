//! `#[with_conn]` and rows, on a real server. The macros' compile errors are tested in `pool-macros/tests`.

mod default_pool;
mod derive;
mod ended;
mod exits;
mod fixture;
mod json;
mod managers;
mod manual;
mod nesting;
mod options;
mod retry;
mod signatures;
mod stored_code;
