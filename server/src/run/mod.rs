//! The threads of a running server: the master, which accepts connections and leads the stop, the workers, the
//! task workers, and one for each job.

mod accept;
mod master;
mod signals;
mod thread;
mod worker;

use std::sync::Arc;

pub(crate) use master::{spawn, stop_limit};
pub use signals::Signals;

use crate::port::Protocol;
use crate::{HandlerResult, ServerHandle};

type WorkerCallback = Box<dyn Fn(&ServerHandle, usize) -> HandlerResult + Send + Sync>;
type ServerCallback = Box<dyn FnOnce(&ServerHandle) -> HandlerResult + Send>;

/// The application's callbacks around the start and the stop.
#[derive(Default)]
pub struct Lifecycle {
    pub worker_start: Option<WorkerCallback>,
    pub start: Option<ServerCallback>,
    pub before_shutdown: Option<ServerCallback>,
    pub worker_stop: Option<WorkerCallback>,
    pub shutdown: Option<ServerCallback>,
}

/// What a worker needs to know of a port.
pub(crate) struct OpenPort {
    pub protocol: Arc<dyn Protocol>,
    #[cfg(feature = "tls")]
    pub tls: Option<crate::tls::Tls>,
}
