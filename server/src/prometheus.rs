//! The server's figures in Prometheus's text format.

use std::fmt::{self, Formatter};

use crate::Stats;
use crate::routes::{BOUNDS_MICROS, RouteStats};

impl Stats {
    /// The figures in Prometheus's text format, for a `/metrics` route. A pool's text can be appended to it.
    pub fn prometheus(&self) -> String {
        fmt::from_fn(|f| self.write_server(f).and_then(|()| self.write_routes(f))).to_string()
    }

    fn write_server(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (name, help, value) in [
            ("server_start_time_seconds", "When the server started.", self.start_time),
            ("server_workers", "Worker threads.", self.worker_num as u64),
            ("server_connections", "Open connections.", self.connection_num as u64),
            ("server_accepted_total", "Connections accepted.", self.accept_count),
            ("server_refused_total", "Connections turned away at max_connections.", self.abort_count),
            ("server_running_handlers", "Handlers that are running.", self.concurrency as u64),
            ("server_task_workers", "Task worker threads.", self.task_worker_num as u64),
            ("server_tasks", "Tasks that are waiting or running.", self.tasking_num as u64),
            ("server_coroutines", "Live coroutines in the process.", self.coroutine_num as u64),
        ] {
            write_family(f, name, if name.ends_with("_total") { "counter" } else { "gauge" }, help)?;
            writeln!(f, "may_swoole_{name} {value}")?;
        }
        Ok(())
    }

    fn write_routes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = "http_requests_total";
        write_family(f, name, "counter", "Requests answered, by route and class of status.")?;
        for route in &self.routes {
            // 1xx is only for WebSocket. The others show at zero too, so that a rate sees their first rise.
            for (class, count) in (1..).zip(route.counts.classes).filter(|&(class, count)| class > 1 || count > 0) {
                writeln!(f, r#"may_swoole_{name}{{{},status="{class}xx"}} {count}"#, labels(route))?;
            }
        }
        let name = "http_request_duration_seconds";
        write_family(f, name, "histogram", "The time from a request's head to its reply's head.")?;
        for route in &self.routes {
            let (labels, mut count) = (labels(route), 0);
            for (bound, in_bucket) in BOUNDS_MICROS.into_iter().zip(route.counts.buckets) {
                count += in_bucket;
                writeln!(f, r#"may_swoole_{name}_bucket{{{labels},le="{}"}} {count}"#, bound as f64 / 1e6)?;
            }
            writeln!(f, r#"may_swoole_{name}_bucket{{{labels},le="+Inf"}} {}"#, route.count)?;
            writeln!(f, "may_swoole_{name}_sum{{{labels}}} {}", route.counts.total_micros as f64 / 1e6)?;
            writeln!(f, "may_swoole_{name}_count{{{labels}}} {}", route.count)?;
        }
        Ok(())
    }
}

fn write_family(f: &mut Formatter<'_>, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(f, "# HELP may_swoole_{name} {help}\n# TYPE may_swoole_{name} {kind}")
}

fn labels(route: &RouteStats) -> String {
    let path = route.route.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
    format!(r#"method="{}",route="{path}""#, route.method)
}
