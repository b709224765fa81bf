//! The thread that starts the workers, accepts connections and leads the shutdown.

use std::sync::Arc;
use std::time::Duration;

use may_swoole_runtime::{self as co, host};
use socket2::Socket;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::worker::{self, Plan, Progress};
use super::{Lifecycle, OpenPort, accept};
use crate::handle::Phase;
use crate::listener::Listener;
use crate::{Error, Result, ServerHandle, callback};

/// Worker-stop callbacks get `max_wait_time`, but no less than this.
const MIN_STOP_TIME: Duration = Duration::from_secs(3);
/// Likewise for `on_shutdown`.
const SHUTDOWN_TIME: Duration = Duration::from_secs(30);

/// Whether a server stops at SIGTERM and SIGINT.
#[derive(PartialEq)]
pub enum Signals {
    /// It does.
    Caught,
    /// It leaves them to the application.
    Untouched,
}

/// Returns a receiver that hears when the server takes requests, and one for how it ended.
pub(crate) fn spawn(
    server: ServerHandle,
    ports: Vec<(Socket, OpenPort)>,
    lifecycle: Lifecycle,
    signals: Signals,
) -> Result<(oneshot::Receiver<()>, oneshot::Receiver<Result<()>>)> {
    let (report_start, started) = oneshot::channel();
    let (report_stop, stopped) = oneshot::channel();
    let main = move || {
        let mut report_stop = Some(report_stop);
        let mut report = |outcome| report_stop.take().map(|sender| sender.send(outcome));
        let ran = co::run(|| {
            let outcome = run(&server, ports, lifecycle, signals, report_start);
            server.advance(Phase::Stopped);
            worker::end_other_coroutines();
            report(outcome);
        });
        report(ran.map_err(Error::start));
    };
    std::thread::Builder::new()
        .name("master".into())
        .spawn(main)
        .map_err(|error| Error::start(format_args!("cannot start a thread: {error}")))?;
    Ok((started, stopped))
}

fn run(
    server: &ServerHandle,
    ports: Vec<(Socket, OpenPort)>,
    Lifecycle { worker_start, start, before_shutdown, worker_stop, shutdown }: Lifecycle,
    signals: Signals,
    report_start: oneshot::Sender<()>,
) -> Result<()> {
    if signals == Signals::Caught {
        catch_signals(server.clone()).map_err(|error| Error::start(format_args!("cannot catch signals: {error}")))?;
    }
    let (sockets, ports): (Vec<_>, _) = ports.into_iter().unzip();
    let listeners =
        sockets.into_iter().map(Listener::new).collect::<std::io::Result<Vec<_>>>().map_err(Error::start)?;
    let plan = Arc::new(Plan { ports, on_start: worker_start, on_stop: worker_stop });
    let (started, mut start_errors) = mpsc::unbounded_channel();
    let (drained, mut all_drained) = mpsc::unbounded_channel();
    let (stopped, mut all_stopped) = mpsc::unbounded_channel();
    let before_shutdown_done = drained.clone();
    let progress = std::iter::repeat_n(Progress { started, drained, stopped }, server.0.settings.workers);
    let inboxes = progress.enumerate().map(|(id, progress)| worker::spawn(id, server, plan.clone(), progress));
    let inboxes = inboxes.collect::<Result<Vec<_>>>()?;

    let mut failure = co::wait(async {
        tokio::select! {
            error = start_errors.recv() => error,
            () = server.stopping() => None,
        }
    })?;
    let handle = || server.clone();
    let has_started = failure.is_none() && !server.is_stopping();
    if has_started {
        let accepting = tokio::spawn(accept::accept(listeners, handle(), inboxes));
        let server = handle();
        failure = callback::run_at_start("on_start", move || {
            let watched = server.clone();
            unwind_after(async move {
                watched.stopping().await;
                sleep(watched.0.settings.max_wait_time).await;
            });
            start.map_or(Ok(()), |start| start(&server))
        })
        .err();
        match failure {
            None => _ = report_start.send(()),
            Some(_) => handle().shutdown(),
        }
        _ = co::wait(accepting)?;
        let server = handle();
        // It runs while requests finish, and within the same time limit.
        co::go(move || {
            callback::run_logged("on_before_shutdown", || before_shutdown.map_or(Ok(()), |f| f(&server)));
            drop(before_shutdown_done);
        })?;
    } else {
        drop((listeners, before_shutdown_done));
        server.shutdown();
    }

    let max_wait_time = server.0.settings.max_wait_time;
    co::wait(async {
        tokio::select! {
            drained = timeout(max_wait_time, all_drained.recv()) => if drained.is_err() {
                let running = server.stats().concurrency;
                host::warn(format_args!(
                    "max_wait_time ({max_wait_time:?}) has passed: ending {running} requests and all other coroutines"
                ));
            },
            () = server.reached(Phase::Stopping) => {}
        }
        server.advance(Phase::Stopping);
        if timeout(max_wait_time.max(MIN_STOP_TIME), all_stopped.recv()).await.is_err() {
            host::warn(format_args!("a worker has not stopped in time, and is left behind"));
        }
    })?;
    if has_started {
        let server = handle();
        callback::run_at_stop("on_shutdown", move || {
            unwind_after(sleep(max_wait_time.max(SHUTDOWN_TIME)));
            shutdown.map_or(Ok(()), |shutdown| shutdown(&server))
        });
    }
    failure.map_or(Ok(()), Err)
}

/// Ends the calling coroutine when `limit` is reached, so that a callback that hangs cannot keep the process alive.
fn unwind_after(limit: impl Future<Output = ()> + Send + 'static) {
    let caller = co::id();
    tokio::spawn(async move {
        limit.await;
        caller.map(co::cancel_unwind)
    });
}

/// The first signal begins a shutdown. Ctrl-C during one stops waiting for requests.
fn catch_signals(server: ServerHandle) -> std::io::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        server.shutdown();
        interrupt.recv().await;
        server.advance(Phase::Stopping);
    });
    Ok(())
}
