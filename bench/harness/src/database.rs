use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use may_swoole_testdb::TestDb;
use mysql::prelude::Queryable;

/// The seeded database that all servers use in turn.
pub struct Database {
    pub server: TestDb,
    pub total_balance: i64,
}

impl Database {
    pub fn start(binary: Option<PathBuf>) -> Result<Self> {
        let mut builder = TestDb::builder()
            .arg("--innodb-flush-log-at-trx-commit=0")
            // The test database's small log would stall the transfers at each checkpoint.
            .arg("--loose-innodb-log-file-size=256M")
            .arg("--loose-innodb-redo-log-capacity=256M")
            .arg("--innodb-buffer-pool-size=256M");
        if let Some(binary) = binary {
            builder = builder.server(binary);
        }
        let mut database = Self { server: builder.try_start()?, total_balance: 0 };
        let mut admin = database.server.admin();
        admin.query_drop(include_str!("../../../demo-server/src/seed.sql"))?;
        // Warms MySQL's password cache, without which a first login needs TLS or RSA.
        mysql::Conn::new(database.server.app_url().as_str())?;
        database.total_balance = database.sum_of_balances()?;
        Ok(database)
    }

    pub fn version(&self) -> Result<String> {
        let version: String = self.server.admin().query_first("SELECT VERSION()")?.context("no version")?;
        let number = version.split('-').next().unwrap_or_default();
        Ok(format!("{} {number}", if self.server.is_mariadb() { "MariaDB" } else { "MySQL" }))
    }

    pub fn sum_of_balances(&self) -> Result<i64> {
        self.server.admin().query_first("SELECT SUM(balance) FROM users")?.context("no users")
    }

    pub fn counter(&self, name: &str) -> Result<u64> {
        counter(&mut self.server.admin(), name)
    }

    /// Waits until the requests that a load left behind have been served.
    pub fn settle(&self) -> Result<()> {
        let mut admin = self.server.admin();
        let mut statements = || anyhow::Ok(counter(&mut admin, "Com_select")? + counter(&mut admin, "Com_update")?);
        loop {
            let before = statements()?;
            thread::sleep(Duration::from_millis(100));
            if statements()? == before {
                return Ok(());
            }
        }
    }
}

fn counter(admin: &mut mysql::Conn, name: &str) -> Result<u64> {
    let row: Option<(String, u64)> = admin.query_first(format!("SHOW GLOBAL STATUS LIKE '{name}'"))?;
    Ok(row.with_context(|| format!("the database has no counter {name}"))?.1)
}
