//! The database server, its tables, and each driver's way to it.

pub mod drivers;
pub mod json;

use std::process::Command;

use anyhow::{Context, Result};
use may_swoole_testdb::TestDb;
use mysql::prelude::Queryable;

pub const URL_VARIABLE: &str = "DATABASE_URL";
/// Accounts with every privilege, and with those of a production service, which cannot list triggers.
pub const FULL_ACCOUNT: &str = "owner";
pub const LEAST_ACCOUNT: &str = "service";
const CA_VARIABLE: &str = "DATABASE_CA";
/// How many users there are at least.
pub const USERS: u64 = 10_000;

const TABLES: &str = "
    CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(64) NOT NULL, email VARCHAR(128) NOT NULL, balance INT NOT NULL);
    CREATE TABLE log (id INT AUTO_INCREMENT PRIMARY KEY, amount INT NOT NULL, note VARCHAR(64) NOT NULL);
    CREATE TABLE blobs (kib INT PRIMARY KEY, body LONGBLOB NOT NULL)";

pub struct Database(TestDb);

impl Database {
    pub fn start() -> Result<Self> {
        // With these the server spends its time on statements, not on the disk.
        let server = TestDb::builder()
            .tls()
            .arg("--innodb-flush-log-at-trx-commit=0")
            .arg("--loose-innodb-log-file-size=256M")
            .arg("--loose-innodb-redo-log-capacity=256M")
            .arg("--innodb-buffer-pool-size=1G")
            .arg("--max-allowed-packet=1G")
            .try_start()?;
        server.admin().query_drop(TABLES)?;
        for (user, privileges) in
            [(FULL_ACCOUNT, "ALL ON *.*"), (LEAST_ACCOUNT, "SELECT, INSERT, UPDATE, DELETE ON test.*")]
        {
            let password = server.password();
            server.admin().query_drop(format!("CREATE USER {user} IDENTIFIED BY '{password}'"))?;
            server.admin().query_drop(format!("GRANT {privileges} TO {user}"))?;
        }
        // Warms MySQL's password cache, without which a first login needs TLS or RSA.
        mysql::Conn::new(server.app_url().as_str())?;
        Ok(Self(server))
    }

    pub fn version(&self) -> Result<String> {
        self.0.admin().query_first("SELECT VERSION()")?.context("no version")
    }

    /// Readies the tables for a turn, and tells its process where they are.
    pub fn prepare(&self, turn: &mut Command, set_up: impl FnOnce(&mut mysql::Conn) -> Result<()>) -> Result<()> {
        turn.env(URL_VARIABLE, self.0.app_url()).env(CA_VARIABLE, self.0.ca_file());
        let mut admin = self.0.admin();
        admin.query_drop("TRUNCATE log")?;
        set_up(&mut admin)
    }

    pub fn amount_written(&self) -> Result<u64> {
        self.0.admin().query_first("SELECT COALESCE(SUM(amount), 0) FROM log")?.context("no sum")
    }
}

/// A row of `users`: id, name, email and balance.
pub type User = (u64, String, String, u64);

pub fn user(id: u64) -> User {
    (id, format!("user{id}"), format!("user{id}@example.com"), 1000)
}

pub fn add_users(admin: &mut mysql::Conn, count: u64) -> Result<()> {
    let last: u64 = admin.query_first("SELECT COUNT(*) FROM users")?.context("no count")?;
    let mut transaction = admin.start_transaction(mysql::TxOpts::default())?;
    transaction.exec_batch("INSERT INTO users VALUES (?, ?, ?, ?)", (last + 1..=count.max(USERS)).map(user))?;
    Ok(transaction.commit()?)
}

pub fn add_blob(admin: &mut mysql::Conn, kib: u64) -> Result<()> {
    Ok(admin.query_drop(format!("INSERT IGNORE INTO blobs VALUES ({kib}, REPEAT(REPEAT('x', 1024), {kib}))"))?)
}
