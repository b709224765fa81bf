//! Processes and cron jobs: named work that has a thread of its own for as long as the server runs.

mod cron;

use std::sync::Arc;
use std::time::{Instant, SystemTime};

pub use cron::Cron;
use may_swoole_runtime::{self as co, host};

use crate::backoff::Backoff;
use crate::error::with_causes;
use crate::{Error, HandlerResult, Result, ServerHandle, callback};

type Body = Arc<dyn Fn(&ServerHandle) -> HandlerResult + Send + Sync>;

/// A process or a cron job, before it runs.
pub struct Job {
    /// As the log calls it, such as `process mailer`.
    pub(crate) name: String,
    label: host::Label,
    cron: Option<Cron>,
    body: Body,
}

impl Job {
    /// A cron job if it has a schedule, and otherwise a process.
    pub fn new(
        name: &str,
        cron: Option<Cron>,
        body: impl Fn(&ServerHandle) -> HandlerResult + Send + Sync + 'static,
    ) -> Self {
        let name = format!("{} {name}", if cron.is_some() { "cron job" } else { "process" });
        Self { label: host::Label::new(&name), name, cron, body: Arc::new(body) }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let next = self.cron.as_ref().map(|cron| cron.next_after(SystemTime::now())).transpose();
        next.map(drop).map_err(|error| Error::start(format_args!("{}: {error}", self.name)))
    }

    /// Runs in the first coroutine of the job's thread. A cron job answers for the times after `since`.
    pub(crate) fn run(&self, server: &ServerHandle, since: SystemTime) {
        match &self.cron {
            Some(cron) => cron.run(self, server, since),
            None => self.run_process(server),
        }
    }

    fn call(&self, server: &ServerHandle) -> impl FnOnce() -> HandlerResult + Send + 'static {
        let (label, body, server) = (self.label, self.body.clone(), server.clone());
        move || {
            host::name_coroutine(label);
            body(&server)
        }
    }

    fn run_process(&self, server: &ServerHandle) {
        let mut backoff = Backoff::default();
        while !server.is_stopping() {
            let began = Instant::now();
            let Err(error) = callback::run_apart(self.call(server)) else { return };
            if server.is_stopping() {
                return callback::log_failure(&self.name, &error);
            }
            let pause = backoff.after(began.elapsed());
            host::warn(format_args!("{} failed, and starts again in {pause:?}: {}", self.name, with_causes(&*error)));
            // The next run would otherwise add its timers and coroutines to those of this one.
            callback::end_other_coroutines();
            _ = co::wait_timeout(server.stopping(), pause);
        }
    }
}
