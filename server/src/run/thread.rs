//! What the server's threads have in common: how they start, drain and end.

use std::time::Duration;

use may_swoole_runtime::{self as co, Timer, host};
use tokio::sync::mpsc;

use crate::callback::end_other_coroutines;
use crate::handle::Phase;
use crate::{Error, Result, ServerHandle};

/// How often a stopping thread checks whether its work has ended. It polls so that requests need not notify it.
const DRAIN_INTERVAL: Duration = Duration::from_millis(5);
const MOST_NAMED: usize = 100;

/// A thread reports each step to the master by dropping its sender, after sending the error if there was one.
#[derive(Clone)]
pub(super) struct Progress {
    pub started: mpsc::UnboundedSender<Error>,
    pub drained: mpsc::UnboundedSender<()>,
    pub stopped: mpsc::UnboundedSender<()>,
}

/// Starts a thread whose first coroutine is `body`.
pub(super) fn spawn(
    name: String,
    server: &ServerHandle,
    progress: Progress,
    body: impl FnOnce(Progress) + Send + 'static,
) -> Result<()> {
    let hooks = server.0.settings.hook_flags;
    let main = move || {
        let mut progress = Some(progress);
        let ran = co::run(|| co::set_hook_flags(hooks).map(|_| progress.take().map(body))).flatten();
        if let (Err(error), Some(progress)) = (ran, progress) {
            _ = progress.started.send(Error::start(error));
        }
    };
    let spawned = std::thread::Builder::new().name(name.replace('\0', "")).spawn(main);
    spawned.map(drop).map_err(|error| Error::start(format_args!("cannot start a thread: {error}")))
}

/// Starts a thread for tasks or for a job, which may block. What `body` leaves running is drained at the stop.
///
/// `body`'s result is kept until then.
pub(super) fn spawn_background<T>(
    name: String,
    server: &ServerHandle,
    progress: Progress,
    body: impl FnOnce(&ServerHandle) -> T + Send + 'static,
) -> Result<()> {
    let handle = server.clone();
    spawn(name, server, progress, move |Progress { started, drained, stopped }| {
        let server = handle;
        host::allow_blocking();
        drop(started);
        // `body` may not have returned by then, so this coroutine is unwound with the others.
        let (watched, own_id) = (server.clone(), co::id());
        tokio::spawn(async move {
            watched.reached(Phase::Stopping).await;
            name_unfinished(own_id);
            end_other_coroutines();
            // Dropped with the event loop, when the last coroutine has ended.
            let _stopped = stopped;
            std::future::pending::<()>().await;
        });
        let kept = body(&server);
        wait_for(async || server.stopping().await);
        wait_for(async || drain_coroutines(|| true).await);
        drop(kept);
        wait_for(async || drain_coroutines(|| server.0.tasks.unfinished() == 0).await);
        drop(drained);
        wait_for(async || server.reached(Phase::Stopping).await);
    })
}

pub(super) async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        tokio::time::sleep(DRAIN_INTERVAL).await;
    }
}

/// Clears this thread's timers, and waits until the caller is its only coroutine and `condition` holds.
pub(super) async fn drain_coroutines(condition: impl Fn() -> bool) {
    Timer::clear_all();
    until(|| co::stats().coroutine_num <= 1 && condition()).await;
}

/// Names in the log the coroutines that a stop is about to unwind, except for the thread's own.
pub(super) fn name_unfinished(own_id: Option<co::Id>) {
    let mut names = co::list().into_iter().filter(|id| Some(*id) != own_id).filter_map(host::name_of);
    for name in names.by_ref().take(MOST_NAMED) {
        host::warn(format_args!("{name} had not ended when the server stopped"));
    }
    if let more @ 1.. = names.count() {
        host::warn(format_args!("{more} more coroutines of this worker had not ended"));
    }
}

/// Waits even if the application cancels this coroutine, as it does when it cancels all of `co::list`.
pub(super) fn wait_for(mut event: impl AsyncFnMut()) {
    while co::wait(event()).is_err() {}
}
