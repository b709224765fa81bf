//! HTTP as a protocol of the server.

use std::pin::Pin;
use std::sync::Arc;

use may_swoole_server::host::{Connection, Counters, Protocol, Registry, RouteCounters, Service, Worker};
use may_swoole_server::{Error, Result};
use tokio::sync::Semaphore;

use crate::ServerHandle;
use crate::budget::Budget;
use crate::request::{Proxies, Route};
use crate::router::Application;
use crate::settings::Settings;
use crate::tower::Inner;

/// One HTTP port, on all workers.
pub(crate) struct Http {
    pub settings: Settings,
    pub application: Application,
    pub layers: Option<Inner>,
    pub proxies: Arc<Proxies>,
    /// What is wrong with the routes or the proxies, for `validate` to report.
    mistake: Option<String>,
    /// Holds `max_concurrency` permits.
    pub admission: Option<Arc<Semaphore>>,
    pub budget: Budget,
    /// The port was given settings that only a whole server can have.
    has_server_settings: bool,
}

impl Http {
    pub fn new(mut settings: Settings, has_server_settings: bool) -> Self {
        let application = Application::new(std::mem::take(&mut settings.plan));
        let proxies = Proxies::new(&settings.trusted_proxies, settings.client_ip_header.as_deref());
        Self {
            budget: Budget::new(settings.body_memory()),
            mistake: application.as_ref().err().or(proxies.as_ref().err()).cloned(),
            application: application.unwrap_or_default(),
            proxies: proxies.unwrap_or_default().into(),
            layers: Inner::stack(std::mem::take(&mut settings.layers)),
            admission: settings.max_concurrency.map(semaphore),
            settings,
            has_server_settings,
        }
    }

    pub fn worker(self: Arc<Self>, Worker { id, server, counters }: Worker) -> Arc<HttpWorker> {
        let queue = self.settings.worker_max_concurrency.map(semaphore);
        let names = self.application.table.routes().iter().map(|Route { method, path }| (path.clone(), method.clone()));
        let route_counters = server.protocol_state::<Registry>().register(names.collect());
        Arc::new(HttpWorker {
            id,
            server: server.into(),
            counters,
            route_counters,
            port: self,
            queue,
            #[cfg(feature = "websocket")]
            write_turns: Default::default(),
        })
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
        if let Some(mistake) = &self.mistake {
            return Err(Error::start(mistake));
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

    fn service(self: Arc<Self>, worker: Worker) -> Arc<dyn Service> {
        self.worker(worker)
    }
}

/// What the connections of one port share on one worker. Its reference count changes often, so it shares no cache line.
#[repr(align(128))]
pub(crate) struct HttpWorker {
    pub id: usize,
    pub server: ServerHandle,
    pub counters: Arc<Counters>,
    pub route_counters: Arc<RouteCounters>,
    pub port: Arc<Http>,
    /// Holds `worker_max_concurrency` permits.
    pub queue: Option<Arc<Semaphore>>,
    #[cfg(feature = "websocket")]
    pub write_turns: crate::websocket::WriteTurns,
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
