//! The thread that starts the others, accepts connections and leads the stop.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, SystemTime};

use may_swoole_runtime::{self as co, host};
use socket2::Socket;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::thread::{self, Progress};
use super::worker::{self, Plan};
use super::{Lifecycle, OpenPort, ServerCallback, Signals, accept, signals};
use crate::handle::Phase;
use crate::job::Job;
use crate::listener::Listener;
use crate::supervisor::child;
use crate::{Error, Result, ServerHandle, callback, task};

/// After a reload, how long an idle connection stays for a request that may be on its way.
const RELOAD_GRACE: Duration = Duration::from_secs(2);
/// Worker-stop callbacks get `max_wait_time`, but no less than this.
const MIN_STOP_TIME: Duration = Duration::from_secs(3);
/// Likewise for `on_shutdown`.
const SHUTDOWN_TIME: Duration = Duration::from_secs(30);
/// A start callback that takes longer is named in the log.
const SLOW_START: Duration = Duration::from_secs(3);

/// The longest that a stop takes, with time to spare for the rest of `main`.
pub(crate) fn stop_limit(server: &ServerHandle) -> Duration {
    server.0.settings.max_wait_time.saturating_mul(3).saturating_add(2 * SHUTDOWN_TIME)
}

/// Returns a receiver that hears when the server takes requests, and one for how it ended.
pub(crate) fn spawn(
    server: ServerHandle,
    ports: Vec<(Socket, OpenPort)>,
    lifecycle: Lifecycle,
    jobs: Vec<Job>,
    signals: Signals,
) -> Result<(oneshot::Receiver<()>, oneshot::Receiver<Result<()>>)> {
    let (report_start, started) = oneshot::channel();
    let (report_stop, stopped) = oneshot::channel();
    let main = move || {
        let mut report_stop = Some(report_stop);
        let mut report = |outcome| report_stop.take().map(|sender| sender.send(outcome));
        let ran = co::run(|| {
            let outcome = run(&server, ports, lifecycle, jobs, signals, report_start);
            server.advance(Phase::Stopped);
            server.0.tasks.close();
            thread::name_unfinished(co::id());
            callback::end_other_coroutines();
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
    jobs: Vec<Job>,
    signals: Signals,
    report_start: oneshot::Sender<()>,
) -> Result<()> {
    let _signals = (signals == Signals::Caught || child::get().is_some())
        .then(|| signals::catch(server.clone()))
        .transpose()
        .map_err(|error| Error::start(format_args!("cannot catch signals: {error}")))?;
    let (sockets, ports): (Vec<_>, _) = ports.into_iter().unzip();
    let listeners =
        sockets.into_iter().map(Listener::new).collect::<std::io::Result<Vec<_>>>().map_err(Error::start)?;
    let plan = Arc::new(Plan { ports, on_start: worker_start, on_stop: worker_stop });

    let (started, mut start_errors) = mpsc::unbounded_channel();
    let (drained, all_drained) = mpsc::unbounded_channel();
    let (stopped, all_stopped) = mpsc::unbounded_channel();
    let progress = Progress { started, drained, stopped };
    let settings = &server.0.settings;
    for id in 0..settings.task_workers {
        thread::spawn_background(format!("task-worker-{id}"), server, progress.clone(), task::take_tasks)?;
    }
    let (open_jobs, jobs_may_run) = tokio::sync::watch::channel(false);
    let running_jobs = spawn_jobs(jobs, server, &progress, &jobs_may_run)?;
    let inboxes = (0..settings.workers).map(|id| worker::spawn(id, server, plan.clone(), progress.clone()));
    let inboxes = inboxes.collect::<Result<Vec<_>>>()?;
    let Progress { started, drained, stopped } = progress;
    drop((started, stopped));

    let slow_start = warn_if_slow("on_worker_start", "no request is served");
    let mut failure = co::wait(async {
        tokio::select! {
            error = start_errors.recv() => error,
            () = server.stopping() => None,
        }
    })?;
    drop(slow_start);
    let has_started = failure.is_none() && !server.is_stopping();
    if has_started {
        let accepting = tokio::spawn(accept::accept(listeners, server.clone(), inboxes));
        failure = run_on_start(start, server).err();
        match failure {
            None => _ = (open_jobs.send(true), report_start.send(())),
            // At a reload, clients that came here meanwhile must not suffer for it.
            Some(_) if child::get().is_some() => server.advance(Phase::Retiring),
            Some(_) => server.shutdown(),
        }
        _ = co::wait(accepting)?;
        let server = server.clone();
        // It runs while requests finish, and within the same time limit.
        host::go_root(move || {
            callback::run_logged("on_before_shutdown", || before_shutdown.map_or(Ok(()), |f| f(&server)));
            drop(drained);
        })?;
    } else {
        drop((listeners, drained));
        server.shutdown();
    }
    server.0.ports_closed.store(true, Release);
    drop(open_jobs);

    co::wait(stop(server, all_drained, all_stopped, running_jobs))?;
    if has_started && let Some(shutdown) = shutdown {
        let server = server.clone();
        callback::run_apart_logged("on_shutdown", move || {
            unwind_after(sleep(server.0.settings.max_wait_time.max(SHUTDOWN_TIME)));
            shutdown(&server)
        });
    }
    failure.map_or(Ok(()), Err)
}

fn run_on_start(start: Option<ServerCallback>, server: &ServerHandle) -> Result<()> {
    let Some(start) = start else { return Ok(()) };
    let (server, _slow_start) = (server.clone(), warn_if_slow("on_start", "the start is not complete"));
    callback::run_at_start("on_start", move || {
        let watched = server.clone();
        unwind_after(async move {
            watched.stopping().await;
            sleep(watched.0.settings.max_wait_time).await;
        });
        start(&server)
    })
}

/// Warns unless the result is dropped soon.
fn warn_if_slow(callback: &'static str, meanwhile: &'static str) -> impl Drop {
    let warning = tokio::spawn(async move {
        sleep(SLOW_START).await;
        host::warn(format_args!(
            "{callback} has not returned after {SLOW_START:?}, and {meanwhile} until it does; \
             a loop that runs as long as the server belongs in `Server::process`"
        ));
    });
    scopeguard::guard(warning, |warning| warning.abort())
}

/// Each job's thread holds its name until the job has ended.
type RunningJobs = Vec<std::sync::Weak<str>>;

/// Starts the jobs' threads, which wait for `may_run`, and under a supervisor for the last child's jobs to end.
fn spawn_jobs(
    jobs: Vec<Job>,
    server: &ServerHandle,
    progress: &Progress,
    may_run: &tokio::sync::watch::Receiver<bool>,
) -> Result<RunningJobs> {
    let spawn = |job: Job| {
        let (name, mut may_run) = (Arc::<str>::from(job.name.as_str()), may_run.clone());
        let running = Arc::downgrade(&name);
        thread::spawn_background(job.name.clone(), server, progress.clone(), move |server| {
            let turn = async {
                may_run.wait_for(|may_run| *may_run).await.ok()?;
                let Some(child) = child::get() else { return Some(SystemTime::now()) };
                tokio::select! {
                    biased;
                    since = child.turn_for_jobs() => Some(since),
                    () = server.stopping() => None,
                }
            };
            if let Ok(Some(since)) = co::wait(turn) {
                job.run(server, since);
            }
            name
        })?;
        Ok(running)
    };
    jobs.into_iter().map(spawn).collect()
}

/// Waits for running work within `max_wait_time`, names what is left, and then waits for the threads to end it.
async fn stop(
    server: &ServerHandle,
    mut all_drained: mpsc::UnboundedReceiver<()>,
    mut all_stopped: mpsc::UnboundedReceiver<()>,
    jobs: RunningJobs,
) {
    let max_wait_time = server.0.settings.max_wait_time;
    let drain = async {
        if let (Some(child), Some(stop_time), false) = (child::get(), server.stop_time(), jobs.is_empty()) {
            thread::until(|| jobs.iter().all(|job| job.strong_count() == 0)).await;
            child.report_jobs_ended(stop_time);
        }
        all_drained.recv().await;
        thread::until(|| server.0.tasks.unfinished() == 0).await;
    };
    let limit = async {
        _ = timeout(RELOAD_GRACE, server.closing()).await;
        server.shutdown();
        sleep(max_wait_time).await;
    };
    tokio::select! {
        () = drain => {}
        () = limit => {
            let running = server.stats().concurrency;
            host::warn(format_args!(
                "max_wait_time ({max_wait_time:?}) has passed: ending {running} requests and all other coroutines"
            ));
        }
        () = server.reached(Phase::Stopping) => {}
    }
    server.0.tasks.close();
    for name in jobs.iter().filter_map(std::sync::Weak::upgrade) {
        host::warn(format_args!("{name} had not ended when the server stopped"));
    }
    server.advance(Phase::Stopping);
    if timeout(max_wait_time.max(MIN_STOP_TIME), all_stopped.recv()).await.is_err() {
        host::warn(format_args!("a worker, task or process has not stopped in time, and is left behind"));
    }
}

/// Ends the calling coroutine when `limit` is reached, so that a callback that hangs cannot keep the process alive.
fn unwind_after(limit: impl Future<Output = ()> + Send + 'static) {
    let caller = co::id();
    tokio::spawn(async move {
        limit.await;
        caller.map(co::cancel_unwind)
    });
}
