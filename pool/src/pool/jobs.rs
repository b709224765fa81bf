//! Carries out what the ledger decided, in background coroutines.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use may_swoole_runtime::{self as co, Channel};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Lease;
use crate::{
    BoxError, Error, ErrorKind, Manager, Result, Settings,
    ledger::{Entry, Job, Ledger},
    stats::CloseReason,
};

const TICK: Duration = Duration::from_millis(100);

/// The channel on which a waiter gets its answer. If the waiter has left, dropping the channel returns the lease.
pub(super) type Mailbox<M> = Channel<Result<Lease<M>>>;

pub(super) struct Core<M: Manager> {
    pub manager: M,
    /// The time limits, which never change. The ledger has the current sizes.
    pub settings: Settings,
    /// Never held across a call of the manager or a wait. Change it through [`Core::update`].
    pub ledger: Mutex<Ledger<M::Connection, Mailbox<M>>>,
    /// Signalled whenever a background job ends.
    pub job_done: Notify,
}

impl<M: Manager> Core<M> {
    /// Changes the ledger, then starts the work that the change calls for. Never suspends.
    pub fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Ledger<M::Connection, Mailbox<M>>) -> T) -> T {
        let mut ledger = self.ledger.lock();
        let result = change(&mut ledger);
        // A hand-over is a single job, and leaving the list in place spares it an allocation.
        if ledger.jobs.len() == 1
            && let Some(job) = ledger.jobs.pop()
        {
            drop(ledger);
            self.start(job);
        } else if !ledger.jobs.is_empty() {
            let jobs = std::mem::take(&mut ledger.jobs);
            drop(ledger);
            jobs.into_iter().for_each(|job| self.start(job));
        }
        result
    }

    /// Ticks until the pool is closed or dropped.
    pub fn start_upkeep(core: Weak<Self>) {
        co::host::background(move || {
            while co::sleep(TICK).is_ok()
                && core.upgrade().is_some_and(|core| core.update(|ledger| ledger.tick(Instant::now())))
            {}
        });
    }

    fn start(self: &Arc<Self>, job: Job<M::Connection, Mailbox<M>>) {
        match job {
            Job::Answer(mailbox, entry) => drop(mailbox.try_push(entry.map(|entry| Lease::new(self.clone(), entry)))),
            Job::Warn(text) => co::host::warn(format_args!("{text}")),
            Job::Connect { generation } => self.in_background(move |core| core.connect(generation)),
            Job::Check(entry) => self.in_background(|core| core.maintain(entry, M::check, CloseReason::Dead)),
            Job::Clean(entry) => self.in_background(|core| core.maintain(entry, M::clean, CloseReason::Broken)),
            Job::Close(entry) => self.in_background(|core| core.close(entry.connection)),
        }
    }

    fn in_background(self: &Arc<Self>, job: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let core = self.clone();
        co::host::background(move || {
            job(&core);
            core.job_done.notify_waiters();
        });
    }

    fn connect(self: &Arc<Self>, generation: u64) {
        let started = Instant::now();
        let result = call_manager(self.settings.connect_timeout, || {
            let connection = self.manager.connect()?;
            let peer_idle_timeout = self.manager.peer_idle_timeout(&connection);
            Ok((connection, peer_idle_timeout))
        });
        match &result {
            Ok(_) => tracing::debug!(took = ?started.elapsed(), "opened a connection"),
            Err(error) => tracing::info!(%error, "could not open a connection"),
        }
        self.update(|ledger| ledger.connected(result, generation, started, Instant::now()));
    }

    fn maintain(
        self: &Arc<Self>,
        mut entry: Box<Entry<M::Connection>>,
        step: fn(&M, &mut M::Connection) -> Result<(), BoxError>,
        reason: CloseReason,
    ) {
        let result = call_manager(self.settings.cleanup_timeout, || step(&self.manager, &mut entry.connection));
        let failure = result.err().inspect(|error| tracing::debug!(%error, "discarding a connection")).map(|_| reason);
        self.update(|ledger| ledger.maintained(entry, failure, Instant::now()));
    }

    fn close(self: &Arc<Self>, connection: M::Connection) {
        let _ = call_manager(self.settings.cleanup_timeout, || {
            self.manager.close(connection);
            Ok(())
        });
        self.update(|ledger| ledger.closed(Instant::now()));
    }
}

/// Always returns, so that neither a hang nor a panic in the manager costs the pool a place.
fn call_manager<T>(limit: Duration, call: impl FnOnce() -> Result<T, BoxError>) -> Result<T> {
    let mut outcome = None;
    let _ = co::timeout(limit, || outcome = Some(catch_unwind(AssertUnwindSafe(call))));
    let no_answer = || Error::new(ErrorKind::Unreachable, format!("no answer from the server in {limit:?}"));
    match outcome {
        Some(Ok(Ok(value))) => Ok(value),
        Some(Ok(Err(error))) => Err(match error.downcast::<co::Error>() {
            Ok(error) => Error::from_wait(*error, no_answer),
            Err(error) => Error::foreign(ErrorKind::Unreachable, error),
        }),
        Some(Err(panic)) => {
            let text = co::host::panic_message(&*panic).unwrap_or("no message");
            Err(Error::new(ErrorKind::Unreachable, format!("the connection manager panicked: {text}")))
        }
        None => Err(no_answer()),
    }
}
