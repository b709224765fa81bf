//! Each driver's pool, opened before the clock starts. A call borrows once. All use TCP.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use may_swoole::pool::{Conn, Pool};

use super::{CA_VARIABLE, URL_VARIABLE};
use crate::callers::{self, Timed, leak};
use crate::workload::Workload;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The peers neither reset nor check a connection between borrowers.
    Plain,
    /// As `Plain`, over verified TLS.
    Tls,
    /// As `Plain`, and our callers are plain threads instead of coroutines.
    Threads,
    /// The peers reset a connection after each borrower.
    Reset,
}

impl Mode {
    /// The URL, and the authority to trust if there is TLS.
    fn target(self) -> Result<(String, Option<PathBuf>)> {
        let url = env::var(URL_VARIABLE)?;
        Ok(match self {
            Self::Tls => (url.replace("@127.0.0.1", "@localhost"), Some(env::var(CA_VARIABLE)?.into())),
            Self::Plain | Self::Threads | Self::Reset => (url, None),
        })
    }
}

pub fn ours(job: Workload, mode: Mode, call: impl Fn(&Conn, u64) -> Result<u64> + Sync) -> Result<Timed> {
    let (url, authority) = mode.target()?;
    let tls = authority.map_or_else(String::new, |path| format!("?ssl-ca={}", path.display()));
    let pool = Pool::builder(url + &tls).build()?;
    if job.callers > 1 {
        pool.fill()?;
    }
    let call = |number| pool.with_conn(|conn| call(conn, number));
    if mode == Mode::Threads { callers::threads(job, call) } else { callers::coroutines(job, call) }
}

pub fn blocking(
    job: Workload,
    mode: Mode,
    call: impl Fn(&mut mysql::PooledConn, u64) -> Result<u64> + Sync,
) -> Result<Timed> {
    use mysql::{Opts, OptsBuilder, Pool, PoolConstraints, PoolOpts, SslOpts};

    let (url, authority) = mode.target()?;
    let size = PoolConstraints::new(job.callers as usize, job.callers as usize).context("bad pool size")?;
    let pooling = PoolOpts::new().with_constraints(size).with_check_health(false);
    let options = OptsBuilder::from_opts(Opts::from_url(&url)?)
        .prefer_socket(false)
        .ssl_opts(authority.map(|path| SslOpts::default().with_root_cert_path(Some(path))))
        .pool_opts(pooling.with_reset_connection(mode == Mode::Reset));
    let pool = Pool::new(options)?;
    callers::threads(job, |number| call(&mut pool.get_conn()?, number))
}

pub fn asynchronous<F: Future<Output = Result<u64>> + Send + 'static>(
    job: Workload,
    mode: Mode,
    call: impl Fn(mysql_async::Conn, u64) -> F + Copy + Send + Sync + 'static,
) -> Result<Timed> {
    use mysql_async::{Opts, OptsBuilder, Pool, PoolConstraints, PoolOpts, SslOpts};

    let (url, authority) = mode.target()?;
    // With a lower minimum it closes idle connections at once.
    let size = PoolConstraints::new(job.callers as usize, job.callers as usize).context("bad pool size")?;
    let options = OptsBuilder::from_opts(Opts::from_url(&url)?)
        .prefer_socket(false)
        .ssl_opts(authority.map(|path| SslOpts::default().with_root_certs(vec![path.into()])))
        .pool_opts(PoolOpts::new().with_constraints(size).with_reset_connection(mode == Mode::Reset));
    let runtime = callers::tokio_runtime(job)?;
    let pool = leak(Pool::new(options));
    runtime.block_on(async { try_join_all((0..job.callers).map(|_| pool.get_conn())).await.map(drop) })?;
    callers::tasks_on(&runtime, job, move |number| async move { call(pool.get_conn().await?, number).await })
}

/// The three drivers as contenders, each given as the body of a call, and then any others.
///
/// `$job` names the workload, `$conn` the borrowed connection and `$call` the call's number.
macro_rules! drivers {
    (
        $mode:ident, |$job:pat_param, $conn:ident, $call:pat_param|
        ours: $ours:expr, mysql: $blocking:expr, mysql_async: $asynchronous:expr $(, $other:expr)* $(,)?
    ) => {{
        use $crate::database::drivers::{Mode, asynchronous, blocking, ours};
        &[
            $crate::workload::Contender::ours(|job| {
                let $job = job;
                ours(job, Mode::$mode, |$conn, $call| Ok($ours))
            }),
            $crate::workload::Contender::rust("mysql", |job| {
                use mysql::prelude::Queryable;
                let $job = job;
                blocking(job, Mode::$mode, |$conn, $call| Ok($blocking))
            }),
            $crate::workload::Contender::rust("mysql_async", |job| {
                use mysql_async::prelude::Queryable;
                let $job = job;
                asynchronous(job, Mode::$mode, move |mut $conn, $call| async move { Ok($asynchronous) })
            }),
            $($other,)*
        ]
    }};
}
pub(crate) use drivers;
