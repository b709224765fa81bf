//! The two HTTP servers that can run the handlers.

mod minihttp;
mod minihttp_router;
mod native;

use std::net::SocketAddr;

use anyhow::Result;
use clap::ValueEnum;
use may_swoole::co::Hooks;

const MAX_BODY_BYTES: usize = 2 * 1024 * 1024;

#[derive(Clone, Copy, ValueEnum)]
pub enum Engine {
    /// may_swoole's own server
    Native,
    /// may_minihttp, on may's scheduler. A reload drops its open connections
    Minihttp,
}

impl Engine {
    /// Must come before the first use of the pool, which starts `may`.
    pub fn prepare(self, workers: usize) {
        if let Self::Minihttp = self {
            minihttp::configure_may(workers);
        }
    }

    /// Serves until SIGINT or SIGTERM.
    pub fn serve(
        self,
        address: SocketAddr,
        workers: usize,
        hooks: Hooks,
        ready: impl FnOnce() + Send + 'static,
    ) -> Result<()> {
        match self {
            Self::Native => native::serve(address, workers, hooks, ready),
            Self::Minihttp => minihttp::serve(address, ready),
        }
    }
}
