//! A database of its own for each test, on one shared server.

use std::{
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use may_swoole::{
    pool::{self, Conn, Pool},
    with_conn,
};
use may_swoole_testdb::TestDb;
use mysql::prelude::Queryable;

pub static SERVER: LazyLock<TestDb> = LazyLock::new(TestDb::start);

/// Far longer than anything should take, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub const NO_NOTES: [&str; 0] = [];

/// A database with an empty table `notes`, and two rows in `locks`.
#[derive(Clone)]
pub struct Database {
    pub url: String,
}

impl Database {
    pub fn new() -> Self {
        let database = Self { url: SERVER.create_database() };
        database.run("CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY, note VARCHAR(40))");
        database.run("CREATE TABLE locks (id INT PRIMARY KEY) SELECT 1 AS id UNION SELECT 2");
        database
    }

    pub fn pool(&self, size: usize) -> Pool {
        pool_at(&self.url, size)
    }

    /// A connection that has nothing to do with the pool.
    pub fn observer(&self) -> mysql::Conn {
        let mut observer = SERVER.admin();
        observer.select_db(self.url.rsplit_once('/').unwrap().1).unwrap();
        observer
    }

    pub fn run(&self, sql: &str) {
        self.observer().query_drop(sql).unwrap();
    }

    /// The committed notes, oldest first.
    pub fn notes(&self) -> Vec<String> {
        self.observer().query("SELECT note FROM notes ORDER BY id").unwrap()
    }

    /// Makes the open transaction of `conn` the victim of a real deadlock, and returns the server's answer.
    pub fn deadlock(&self, conn: &Conn) -> pool::Result<()> {
        const LOCK: &str = "SELECT id FROM locks WHERE id = ? FOR UPDATE";
        let mut rival = self.observer();
        // The server rolls back the side that has written less.
        rival.query_drop("BEGIN").unwrap();
        rival.query_drop(format!("INSERT INTO notes (note) VALUES {}", ["('ballast')"; 100].join(","))).unwrap();
        rival.exec_drop(LOCK, (2,)).unwrap();
        conn.exec_drop(LOCK, (1,)).unwrap();
        thread::scope(|scope| {
            scope.spawn(move || {
                rival.exec_drop(LOCK, (1,)).unwrap();
                rival.query_drop("ROLLBACK").unwrap();
            });
            conn.exec_drop(LOCK, (2,))
        })
    }
}

pub fn pool_at(url: &str, size: usize) -> Pool {
    Pool::builder(url).max_size(size).acquire_timeout(PATIENCE).connect_timeout(PATIENCE).build().unwrap()
}

pub fn note(conn: &Conn, text: &str) -> pool::Result<()> {
    conn.exec_drop("INSERT INTO notes (note) VALUES (?)", (text,))
}

/// An error of the server's that leaves the transaction open.
pub fn fail(conn: &Conn) -> pool::Result<()> {
    conn.query_drop("INSERT INTO locks VALUES (1)")
}

pub const DUPLICATE_KEY: Option<u16> = Some(1062);

#[with_conn(pool = pool)]
pub fn connection_id(pool: &Pool, conn: &Conn) -> pool::Result<u64> {
    Ok(conn.query_first("SELECT CONNECTION_ID()")?.unwrap())
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "the condition never held");
        thread::sleep(Duration::from_millis(2));
    }
}
