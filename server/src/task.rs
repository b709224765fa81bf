//! Swoole's tasks: closures that run on the task workers.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use may_swoole_runtime::{self as co, host};
use tokio::sync::{Semaphore, oneshot};

use crate::callback::{catch, log_failure, run_logged};
use crate::error::with_causes;
use crate::task_queue::{Name, Ticket, Work};
use crate::{BoxError, Error, ErrorKind, HandlerResult, Result, ServerHandle};

thread_local! {
    static IS_TASK_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// # Tasks
///
/// A task runs in a coroutine of a task worker, where it may suspend or block. Its `name` is for the log. Each call
/// fails with [`Full`](ErrorKind::Full) at `task_queue_size`, with [`Stopping`](ErrorKind::Stopping) once the server
/// has stopped, and with [`Misuse`](ErrorKind::Misuse) if the server has no `task_workers`.
impl ServerHandle {
    /// Queues `work`, and returns the task's id at once. An error or a panic in it is logged.
    pub fn task(
        &self,
        name: impl Into<Cow<'static, str>>,
        work: impl FnOnce() -> HandlerResult + Send + 'static,
    ) -> Result<u64> {
        let work = move |ticket: Ticket| {
            if let Err(error) = catch(work) {
                log_failure(format_args!("task {} (id {})", ticket.name, ticket.id), &error);
            }
            ticket.finish();
        };
        self.queue_tasks(&name.into(), [Box::new(work) as Work])
    }

    /// Like [`task`](Self::task), and then calls `on_finish` with the outcome, in a new coroutine of the caller's worker.
    #[doc(alias = "finish", alias = "on_finish")]
    pub fn task_then<T: Send + 'static>(
        &self,
        name: impl Into<Cow<'static, str>>,
        work: impl FnOnce() -> std::result::Result<T, BoxError> + Send + 'static,
        on_finish: impl FnOnce(Result<T>) -> HandlerResult + Send + 'static,
    ) -> Result<u64> {
        let (sender, receiver) = oneshot::channel();
        let work = move |ticket: Ticket| {
            let outcome = catch(work).map_err(|error| {
                log_failure(format_args!("task {} (id {})", ticket.name, ticket.id), &error);
                Error::task_failed(&ticket.name, error)
            });
            _ = sender.send((ticket, outcome));
        };
        let id = self.queue_tasks(&name.into(), [Box::new(work) as Work])?;
        host::spawn_task(async move {
            let Ok((ticket, outcome)) = receiver.await else { return };
            _ = host::go_root(move || {
                static LABEL: LazyLock<host::Label> =
                    LazyLock::new(|| host::Label::new("the finish callback of a task"));
                host::name_coroutine(*LABEL);
                ticket.enter_group();
                run_logged(format_args!("the finish callback of task {}", ticket.name), || on_finish(outcome));
                ticket.finish();
            });
        });
        Ok(id)
    }

    /// Queues `work`, and suspends until it has returned. Its error or panic is [`TaskFailed`](ErrorKind::TaskFailed).
    ///
    /// Limit the wait with `co::timeout`. The task then still runs, and its failure goes to the log. A task cannot
    /// wait for another, because all task workers could end up waiting.
    #[doc(alias = "taskwait")]
    pub fn task_wait<T: Send + 'static>(
        &self,
        name: impl Into<Cow<'static, str>>,
        work: impl FnOnce() -> std::result::Result<T, BoxError> + Send + 'static,
    ) -> Result<T> {
        let name = name.into();
        ensure_may_wait(&name)?;
        let (work, mut outcome) = awaited(work);
        self.queue_tasks(&name, [work])?;
        co::wait(&mut outcome.0)?.unwrap_or_else(|_| Err(not_run(&name)))
    }

    /// Runs `work` as one task for each input, and suspends until all have returned or `timeout` has passed.
    ///
    /// The outcomes are in the order of the inputs; a late one is [`TimedOut`](ErrorKind::TimedOut). The queue takes
    /// either all of the tasks or none.
    #[doc(alias = "taskWaitMulti", alias = "taskCo")]
    pub fn task_wait_multi<I: Send + 'static, T: Send + 'static>(
        &self,
        name: impl Into<Cow<'static, str>>,
        inputs: impl IntoIterator<Item = I>,
        timeout: Duration,
        work: impl Fn(I) -> std::result::Result<T, BoxError> + Send + Sync + 'static,
    ) -> Result<Vec<Result<T>>> {
        let (name, work, deadline) = (name.into(), Arc::new(work), host::later(Instant::now(), timeout));
        ensure_may_wait(&name)?;
        let task_for = |input| {
            let work = work.clone();
            awaited(move || work(input))
        };
        let (works, outcomes): (Vec<_>, Vec<_>) = inputs.into_iter().map(task_for).unzip();
        self.queue_tasks(&name, works)?;
        Ok(co::wait(async {
            let mut results = Vec::with_capacity(outcomes.len());
            for mut outcome in outcomes {
                results.push(match tokio::time::timeout_at(deadline.into(), &mut outcome.0).await {
                    Ok(result) => result.unwrap_or_else(|_| Err(not_run(&name))),
                    Err(_) => {
                        Err(Error::new(ErrorKind::TimedOut, format_args!("task {name} took more than {timeout:?}")))
                    }
                });
            }
            results
        })?)
    }

    fn queue_tasks(
        &self,
        name: &Name,
        works: impl IntoIterator<Item = Work, IntoIter: ExactSizeIterator>,
    ) -> Result<u64> {
        if self.0.settings.task_workers == 0 {
            return Err(Error::misuse(format_args!("task {name} has nowhere to run: set task_workers on the server")));
        }
        self.0.tasks.push(name, works)
    }
}

/// Where the outcome of a task arrives. A failure that nobody takes from it is logged.
struct Outcome<T>(oneshot::Receiver<Result<T>>);

impl<T> Drop for Outcome<T> {
    fn drop(&mut self) {
        self.0.close();
        if let Ok(Err(error)) = self.0.try_recv() {
            log_unclaimed(&error);
        }
    }
}

fn awaited<T: Send + 'static>(
    work: impl FnOnce() -> std::result::Result<T, BoxError> + Send + 'static,
) -> (Work, Outcome<T>) {
    let (sender, receiver) = oneshot::channel();
    let work = move |ticket: Ticket| {
        let outcome = catch(work).map_err(|error| Error::task_failed(&ticket.name, error));
        ticket.finish();
        if let Err(Err(error)) = sender.send(outcome) {
            log_unclaimed(&error);
        }
    };
    (Box::new(work), Outcome(receiver))
}

fn log_unclaimed(error: &Error) {
    host::warn(format_args!("{}", with_causes(error)));
}

fn not_run(name: &str) -> Error {
    Error::new(ErrorKind::Stopping, format_args!("task {name} did not run"))
}

fn ensure_may_wait(name: &str) -> Result<()> {
    if IS_TASK_WORKER.get() {
        return Err(Error::misuse(format_args!("a task cannot wait for task {name}: call its code directly")));
    }
    Ok(())
}

/// Makes the caller's event loop a task worker.
pub(crate) fn take_tasks(server: &ServerHandle) {
    IS_TASK_WORKER.set(true);
    let (queue, places) = (server.0.tasks.clone(), Arc::new(Semaphore::new(server.0.settings.task_concurrency)));
    let label = host::Label::new("a task");
    tokio::spawn(async move {
        while let Ok(place) = places.clone().acquire_owned().await {
            let (ticket, work) = queue.pop().await;
            _ = host::go_root(move || {
                host::name_coroutine(label);
                ticket.enter_group();
                // The first defer runs last, so a task keeps its place through its own defers.
                co::defer(move || drop(place));
                work(ticket);
            });
        }
    });
}
