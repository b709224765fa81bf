//! What a protocol's crate needs of the server. Not a public interface.

pub use crate::callback::{CallbackName, catch, log_failure, run_logged};
pub use crate::handle::Counters;
pub use crate::idle::Evictable;
pub use crate::job::Job;
pub use crate::launch::Setup;
pub use crate::port::{Connection, Protocol, Service, Worker};
pub use crate::routes::{Registry, RouteCounters};
pub use crate::run::Signals;
pub use crate::settings::{MANY, check_counts, check_timeouts};
pub use crate::task_group::TaskGroup;
#[cfg(feature = "tls")]
pub use crate::tls::Tls;
pub use may_swoole_runtime::Hooks;
