//! The tables of workloads.

mod borrows;
mod generic_pool;
mod hooks;
mod http;
mod results;
mod routes;
mod runtime;
mod server;
mod stall;
mod statements;

use crate::workload::Workload;

pub fn all() -> impl Iterator<Item = Workload> {
    [
        runtime::ALL,
        hooks::ALL,
        generic_pool::ALL,
        results::ALL,
        statements::ALL,
        borrows::ALL,
        stall::ALL,
        http::ALL,
        routes::ALL,
        server::ALL,
    ]
    .into_iter()
    .flatten()
    .copied()
}
