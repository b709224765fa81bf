use anyhow::{Context, Result};
use mysql_async::{Opts, OptsBuilder, Pool, PoolConstraints, PoolOpts, TxOpts, prelude::Queryable};
use serde::Serialize;

use crate::{Options, axum_server::Store, json::MysqlRow, work};

pub async fn connect(options: &Options, reset: bool) -> Result<Pool> {
    // With a lower minimum it closes idle connections at once.
    let size = PoolConstraints::new(options.pool_size, options.pool_size).context("bad pool size")?;
    let pool = PoolOpts::new().with_constraints(size).with_reset_connection(reset);
    let url = Opts::from_url(&options.database_url)?;
    Ok(Pool::new(OptsBuilder::from_opts(url).prefer_socket(false).pool_opts(pool)))
}

impl Store for Pool {
    async fn user(&self, id: i32) -> Result<impl Serialize> {
        let user = self.get_conn().await?.exec_first(work::SELECT_USER, (id,)).await?;
        user.map(MysqlRow).context("no such user")
    }

    async fn random_transfer(&self) -> Result<()> {
        let mut transaction = self.start_transaction(TxOpts::default()).await?;
        for change in work::random_transfer() {
            transaction.exec_drop(work::ADD_TO_BALANCE, change).await?;
        }
        Ok(transaction.commit().await?)
    }

    async fn sleep(&self, seconds: f64) -> Result<()> {
        Ok(self.get_conn().await?.exec_drop(work::SLEEP, (seconds,)).await?)
    }
}
