//! Setting a server up.

use crate::host::{Setup, Signals};
use crate::{Port, Result, RunningServer, ServerHandle};

/// The methods that every kind of server has, as inherent ones so that users import no trait.
///
/// It expands in the `impl` of a type that has `fn setup(&mut self) -> &mut Setup`. Callbacks receive `$handle`, which
/// must be `From<ServerHandle>`.
#[doc(hidden)]
#[macro_export]
macro_rules! server_methods {
    ($handle:ty) => {
        /// Adds a port, with its own protocol, callbacks and TLS. All ports share the workers, ids and statistics.
        #[doc(alias = "addlistener")]
        pub fn listen(mut self, port: impl Into<$crate::Port>) -> Self {
            self.setup().ports.push(port.into());
            self
        }

        /// How many threads serve connections. The default is one for each core.
        #[doc(alias = "worker_num")]
        pub fn workers(mut self, count: usize) -> Self {
            self.setup().settings.workers = count;
            self
        }

        /// Connections beyond this many are closed at once. The default is a little under the open-file limit.
        #[doc(alias = "max_connection")]
        pub fn max_connections(mut self, count: usize) -> Self {
            self.setup().settings.max_connections = count;
            self
        }

        /// How long running work may take to finish when the server stops. The default is 3 s.
        pub fn max_wait_time(mut self, time: ::std::time::Duration) -> Self {
            self.setup().settings.max_wait_time = time;
            self
        }

        /// The blocking calls that suspend instead, on workers, task workers and in processes. The default is none.
        pub fn hook_flags(mut self, hooks: $crate::host::Hooks) -> Self {
            self.setup().settings.hook_flags = hooks;
            self
        }

        /// How many threads run tasks. The default is none, so set it before you call `task`.
        #[doc(alias = "task_worker_num")]
        pub fn task_workers(mut self, count: usize) -> Self {
            self.setup().settings.task_workers = count;
            self
        }

        /// How many tasks each task worker runs at once. The default is 1; raise it only for tasks that suspend.
        #[doc(alias = "task_enable_coroutine")]
        pub fn task_concurrency(mut self, count: usize) -> Self {
            self.setup().settings.task_concurrency = count;
            self
        }

        /// Tasks beyond this many waiting ones are refused. The default is 10,000.
        pub fn task_queue_size(mut self, count: usize) -> Self {
            self.setup().settings.task_queue_size = count;
            self
        }

        /// Adds a long-running job, such as a queue's consumer, on a thread of its own, where it may suspend or block.
        ///
        /// It begins after `on_start`. After an error or a panic it is called again, with growing pauses. It should
        /// return once the server is stopping, which `is_stopping` and `until_stopping` tell it.
        #[doc(alias = "addProcess")]
        pub fn process(
            mut self,
            name: &str,
            f: impl Fn(&$handle) -> $crate::HandlerResult + Send + Sync + 'static,
        ) -> Self {
            self.setup().jobs.push($crate::host::Job::new(name, None, move |server| f(&server.to())));
            self
        }

        /// Adds a job that runs at the times of a cron expression, on a thread of its own. A failure is logged.
        #[doc(alias = "crontab")]
        pub fn cron(
            mut self,
            name: &str,
            when: impl Into<$crate::Cron>,
            f: impl Fn(&$handle) -> $crate::HandlerResult + Send + Sync + 'static,
        ) -> Self {
            self.setup().jobs.push($crate::host::Job::new(name, Some(when.into()), move |server| f(&server.to())));
            self
        }

        /// Runs on each worker, with its number. No request is served until all have ended; an error fails the start.
        #[track_caller]
        pub fn on_worker_start(
            mut self,
            f: impl Fn(&$handle, usize) -> $crate::HandlerResult + Send + Sync + 'static,
        ) -> Self {
            let name = $crate::host::CallbackName::new("on_worker_start");
            self.setup().lifecycle.worker_start = Some(Box::new(move |server, id| {
                name.apply();
                f(&server.to(), id)
            }));
            self
        }

        /// Runs once the server takes requests, with its addresses known. An error fails the start.
        #[track_caller]
        pub fn on_start(mut self, f: impl FnOnce(&$handle) -> $crate::HandlerResult + Send + 'static) -> Self {
            let name = $crate::host::CallbackName::new("on_start");
            self.setup().lifecycle.start = Some(Box::new(move |server| {
                name.apply();
                f(&server.to())
            }));
            self
        }

        /// Runs when the server has stopped accepting, while requests finish.
        #[track_caller]
        pub fn on_before_shutdown(
            mut self,
            f: impl FnOnce(&$handle) -> $crate::HandlerResult + Send + 'static,
        ) -> Self {
            let name = $crate::host::CallbackName::new("on_before_shutdown");
            self.setup().lifecycle.before_shutdown = Some(Box::new(move |server| {
                name.apply();
                f(&server.to())
            }));
            self
        }

        /// Runs on each worker, with its number, after the requests of all workers have ended.
        #[track_caller]
        pub fn on_worker_stop(
            mut self,
            f: impl Fn(&$handle, usize) -> $crate::HandlerResult + Send + Sync + 'static,
        ) -> Self {
            let name = $crate::host::CallbackName::new("on_worker_stop");
            self.setup().lifecycle.worker_stop = Some(Box::new(move |server, id| {
                name.apply();
                f(&server.to(), id)
            }));
            self
        }

        /// Runs last, after every worker has stopped: the place to close a pool.
        #[track_caller]
        pub fn on_shutdown(mut self, f: impl FnOnce(&$handle) -> $crate::HandlerResult + Send + 'static) -> Self {
            let name = $crate::host::CallbackName::new("on_shutdown");
            self.setup().lifecycle.shutdown = Some(Box::new(move |server| {
                name.apply();
                f(&server.to())
            }));
            self
        }
    };
}

/// A server that is being set up. Every callback runs in a coroutine, so it may suspend.
#[must_use = "a server does nothing until `start` or `spawn`"]
pub struct Server {
    first_port: Port,
    setup: Setup,
}

impl Server {
    /// A server with `port` as its first.
    pub fn new(port: impl Into<Port>) -> Self {
        Self { first_port: port.into(), setup: Setup::default() }
    }

    server_methods!(ServerHandle);

    /// Serves until SIGTERM, SIGINT or [`ServerHandle::shutdown`], and returns once the server has stopped. Suspends.
    pub fn start(self) -> Result<()> {
        self.setup.launch(self.first_port, Signals::Caught)?.wait()
    }

    /// Starts the server in the background, leaving signals alone, and returns once it takes requests. Suspends.
    pub fn spawn(self) -> Result<RunningServer> {
        self.setup.launch(self.first_port, Signals::Untouched)
    }

    fn setup(&mut self) -> &mut Setup {
        &mut self.setup
    }
}
