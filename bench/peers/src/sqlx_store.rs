use anyhow::Result;
use serde::Serialize;
use sqlx::mysql::{MySqlPool, MySqlPoolOptions};

use crate::{Options, axum_server::Store, json::SqlxRow, work};

pub async fn connect(options: &Options) -> Result<MySqlPool> {
    // The ping before each borrow is off. The one after it cannot be turned off.
    let pool = MySqlPoolOptions::new().max_connections(options.pool_size.try_into()?).test_before_acquire(false);
    Ok(pool.connect(&options.database_url).await?)
}

impl Store for MySqlPool {
    async fn user(&self, id: i32) -> Result<impl Serialize> {
        Ok(SqlxRow(sqlx::query(work::SELECT_USER).bind(id).fetch_one(self).await?))
    }

    async fn random_transfer(&self) -> Result<()> {
        let mut transaction = self.begin().await?;
        for (amount, id) in work::random_transfer() {
            sqlx::query(work::ADD_TO_BALANCE).bind(amount).bind(id).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    async fn sleep(&self, seconds: f64) -> Result<()> {
        sqlx::query(work::SLEEP).bind(seconds).execute(self).await?;
        Ok(())
    }
}
