//! `may_minihttp` with the `mysql` crate, whose queries block their worker.

use std::io;

use anyhow::{Context, Result, anyhow};
use may_minihttp::{HttpServer, HttpService, Request, Response};
use mysql::{Opts, OptsBuilder, Pool, PoolConstraints, PoolOpts, TxOpts, prelude::Queryable};

use crate::{Options, json::MysqlRow, work};

pub fn serve(options: &Options) -> Result<()> {
    may::config().set_workers(options.workers).set_stack_size(32 * 1024).set_worker_pin(false);
    let size = PoolConstraints::new(options.workers, options.pool_size).context("bad pool size")?;
    let pool = PoolOpts::new().with_constraints(size).with_reset_connection(false).with_check_health(false);
    let url = Opts::from_url(&options.database_url)?;
    let pool = Pool::new(OptsBuilder::from_opts(url).prefer_socket(false).pool_opts(pool))?;
    HttpServer(Service(pool)).start(options.listen)?.join().map_err(|_| anyhow!("the server panicked"))
}

#[derive(Clone)]
struct Service(Pool);

impl HttpService for Service {
    fn call(&mut self, request: Request, response: &mut Response) -> io::Result<()> {
        self.answer(request.path(), response).map_err(io::Error::other)
    }
}

impl Service {
    fn answer(&self, target: &str, response: &mut Response) -> Result<()> {
        match target {
            "/plain" => response.body("Hello"),
            "/users/random" => {
                let user = self.0.get_conn()?.exec_first(work::SELECT_USER, (work::random_user(),))?;
                let json = serde_json::to_vec(&MysqlRow(user.context("no such user")?))?;
                response.header("Content-Type: application/json").body_vec(json);
            }
            "/transfer/random" => {
                let mut transaction = self.0.start_transaction(TxOpts::default())?;
                for change in work::random_transfer() {
                    transaction.exec_drop(work::ADD_TO_BALANCE, change)?;
                }
                transaction.commit()?;
                response.body("ok");
            }
            _ => {
                let milliseconds: f64 = target.strip_prefix("/slow?ms=").context("no such route")?.parse()?;
                self.0.get_conn()?.exec_drop(work::SLEEP, (milliseconds / 1000.0,))?;
                response.body("ok");
            }
        }
        Ok(())
    }
}
