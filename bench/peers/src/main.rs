//! The benchmark's routes on other Rust stacks, each set up for speed.

mod axum_server;
mod json;
mod minihttp_server;
mod mysql_async_store;
mod sqlx_store;
mod work;

use std::net::SocketAddr;

use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct Options {
    stack: Stack,
    #[arg(long)]
    listen: SocketAddr,
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    database_url: String,
    #[arg(long, env = "REDIS_URL", hide_env_values = true)]
    redis_url: Option<String>,
    #[arg(long)]
    pool_size: usize,
    #[arg(long)]
    workers: usize,
}

#[derive(Clone, Copy, ValueEnum)]
enum Stack {
    Sqlx,
    MysqlAsync,
    MysqlAsyncNoReset,
    Minihttp,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    match options.stack {
        Stack::Sqlx => axum_server::serve(&options, sqlx_store::connect(&options)),
        Stack::MysqlAsync => axum_server::serve(&options, mysql_async_store::connect(&options, true)),
        Stack::MysqlAsyncNoReset => axum_server::serve(&options, mysql_async_store::connect(&options, false)),
        Stack::Minihttp => minihttp_server::serve(&options),
    }
}
