//! Starts a server that has no port, for the test client.

use std::sync::Arc;

use may_swoole_runtime as co;
use may_swoole_server::host::{Protocol, Signals, Worker};
use tokio::runtime::Handle;

use super::{RunningServer, Server};
use crate::Result;
use crate::connection::{Http, HttpWorker};

pub(crate) struct InMemory {
    pub server: RunningServer,
    /// The first worker, and its event loop.
    pub worker: Arc<HttpWorker>,
    pub event_loop: Handle,
}

impl Server {
    pub(crate) fn launch_in_memory(self) -> Result<InMemory> {
        let port = Arc::new(Http::new(self.settings, false));
        port.validate()?;
        let mut setup = self.setup.unwrap_or_default();
        setup.ports.clear();

        let event_loops = co::Channel::new(1);
        let (sender, on_worker_start) = (event_loops.clone(), setup.lifecycle.worker_start.take());
        setup.lifecycle.worker_start = Some(Box::new(move |server, id| {
            if id == 0 {
                sender.push(Handle::current())?;
            }
            on_worker_start.as_ref().map_or(Ok(()), |callback| callback(server, id))
        }));
        let running = setup.launch(None, Signals::Untouched)?;
        Ok(InMemory {
            worker: port.worker(Worker { id: 0, server: running.to(), counters: running.counters(0) }),
            event_loop: event_loops.pop()?,
            server: RunningServer { server: running.to(), running },
        })
    }
}
