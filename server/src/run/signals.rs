//! The signals that a server answers.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use may_swoole_runtime::host;
use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use tokio::signal::unix::{SignalKind, signal};

use crate::ServerHandle;
use crate::handle::Phase;
use crate::supervisor::child;

/// Whether a server answers SIGTERM, SIGINT and SIGUSR1.
#[derive(PartialEq)]
pub enum Signals {
    /// It does.
    Caught,
    /// It leaves them to the application, unless a supervisor needs them to stop it.
    Untouched,
}

/// A signal's handler cannot be removed, so a second one ends the process while no server is there to stop.
struct Fallback {
    servers: usize,
    is_on: Arc<AtomicBool>,
}

static FALLBACK: Mutex<Option<Fallback>> = Mutex::new(None);

/// Lasts while a server answers signals.
pub(super) struct Caught(());

/// SIGTERM and Ctrl-C begin a shutdown. Ctrl-C during one stops waiting for requests.
pub(super) fn catch(server: ServerHandle) -> io::Result<Caught> {
    // Handlers run in the order of their registration. A later fallback could find the server stopped by the same signal.
    let caught = Caught::new()?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut reload = signal(SignalKind::user_defined1())?;
    tokio::spawn(async move {
        let mut was_interrupted = false;
        loop {
            let is_interrupt = tokio::select! {
                _ = terminate.recv() => false,
                _ = interrupt.recv() => true,
                _ = reload.recv() => {
                    if let Err(error) = server.reload() {
                        host::warn(format_args!("SIGUSR1 is ignored: {error}"));
                    }
                    continue;
                }
            };
            // The stop that a reload began does not count: for the user, this Ctrl-C is the first.
            let is_urgent = is_interrupt && (was_interrupted || !child::get().is_some_and(|child| child.is_retired()));
            was_interrupted |= is_interrupt;
            match child::get() {
                _ if is_urgent && server.has_reached(Phase::Draining) => server.advance(Phase::Stopping),
                Some(child) if child.is_retired() && !server.is_stopping() => server.advance(Phase::Retiring),
                Some(child) => {
                    child.report_signaled();
                    server.shutdown();
                }
                None => server.shutdown(),
            }
        }
    });
    Ok(caught)
}

impl Caught {
    fn new() -> io::Result<Self> {
        let mut fallback = FALLBACK.lock();
        let fallback = match &mut *fallback {
            Some(fallback) => fallback,
            empty => {
                let is_on = Arc::new(AtomicBool::new(false));
                for signal in [SIGTERM, SIGINT] {
                    signal_hook::flag::register_conditional_default(signal, is_on.clone())?;
                }
                empty.insert(Fallback { servers: 0, is_on })
            }
        };
        fallback.servers += 1;
        fallback.is_on.store(false, SeqCst);
        Ok(Self(()))
    }
}

impl Drop for Caught {
    fn drop(&mut self) {
        if let Some(fallback) = &mut *FALLBACK.lock() {
            fallback.servers -= 1;
            fallback.is_on.store(fallback.servers == 0, SeqCst);
        }
    }
}
