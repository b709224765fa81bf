//! HTTP as a protocol of the server.

use std::pin::Pin;
use std::sync::Arc;

use may_swoole_server::host::{Connection, Counters, Protocol, Service, Worker};
use may_swoole_server::{Error, Result};
use tokio::sync::Semaphore;

use crate::ServerHandle;
use crate::budget::Budget;
use crate::settings::Settings;

/// One HTTP port, on all workers.
pub(crate) struct Http {
    pub settings: Settings,
    /// Holds `max_concurrency` permits.
    pub admission: Option<Arc<Semaphore>>,
    pub budget: Arc<Budget>,
    #[cfg(feature = "websocket")]
    pub websocket: Arc<crate::websocket::Endpoint>,
    /// The port was given settings that only a whole server can have.
    has_server_settings: bool,
}

impl Http {
    pub fn new(settings: Settings, has_server_settings: bool) -> Self {
        Self {
            budget: Arc::new(Budget::new(settings.body_memory())),
            admission: settings.max_concurrency.map(semaphore),
            #[cfg(feature = "websocket")]
            websocket: Arc::new(crate::websocket::Endpoint {
                config: settings.websocket.clone(),
                max_message_size: settings.max_body_size,
                idle_timeout: settings.idle_timeout,
            }),
            settings,
            has_server_settings,
        }
    }
}

/// Too many permits must not panic before `validate` can name the setting.
fn semaphore(permits: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(permits.min(Semaphore::MAX_PERMITS)))
}

impl Protocol for Http {
    fn validate(&self) -> Result<()> {
        if self.has_server_settings {
            return Err(Error::start(
                "a server that is given to `listen` is only a port: set workers, tasks, further ports and the start and \
                 stop callbacks on the main server",
            ));
        }
        self.settings.validate()
    }

    fn alpn_protocols(&self) -> Vec<Vec<u8>> {
        let names = vec![b"http/1.1".into(), b"http/1.0".into()];
        #[cfg(feature = "http2")]
        if self.settings.http2 {
            return [vec![b"h2".into()], names].concat();
        }
        names
    }

    fn service(self: Arc<Self>, Worker { id, server, counters }: Worker) -> Arc<dyn Service> {
        let queue = self.settings.worker_max_concurrency.map(semaphore);
        Arc::new(HttpWorker { id, server: server.into(), counters, port: self, queue })
    }
}

/// What the connections of one port share on one worker. Its reference count changes often, so it shares no cache line.
#[repr(align(128))]
pub(crate) struct HttpWorker {
    pub id: usize,
    pub server: ServerHandle,
    pub counters: Arc<Counters>,
    pub port: Arc<Http>,
    /// Holds `worker_max_concurrency` permits.
    pub queue: Option<Arc<Semaphore>>,
}

impl Service for HttpWorker {
    fn serve(self: Arc<Self>, connection: Connection) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(super::serve(self, connection))
    }

    fn drain(&self) {
        if let Some(queue) = &self.queue {
            queue.close();
        }
    }
}
