use std::{
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use may_swoole::{
    co,
    pool::{Builder, Conn, FromRow, Pool, Value},
};
use may_swoole_testdb::{Relay, TestDb};
use mysql::prelude::Queryable;

/// Long enough for anything that is meant to succeed, however busy the machine.
pub const AGES: Duration = Duration::from_secs(60);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// For tests that touch only their own tables.
static COMMON: LazyLock<TestDb> = LazyLock::new(|| TestDb::builder().tls().start());
/// For one test at a time, which may read server-wide counters, change globals, restart it or define routines.
static SOLE: LazyLock<TestDb> = LazyLock::new(TestDb::start);

/// An empty database for one test.
pub struct Db {
    pub server: &'static TestDb,
    pub url: String,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Db {
    pub fn new() -> Self {
        Self { server: &COMMON, url: COMMON.create_database(), _turn: None }
    }

    pub fn alone() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        if SOLE.process_id().is_none() {
            // An earlier test failed while it was down.
            SOLE.restart();
        }
        Self { server: &SOLE, url: SOLE.create_database(), _turn: Some(turn) }
    }

    pub fn name(&self) -> &str {
        self.url.rsplit('/').next().unwrap()
    }

    /// A connection of the `mysql` crate to this database.
    pub fn admin(&self) -> mysql::Conn {
        let mut admin = self.server.admin();
        admin.query_drop(format!("USE {}", self.name())).unwrap();
        admin
    }

    pub fn run(&self, sql: impl AsRef<str>) -> &Self {
        let mut admin = self.admin();
        let mut results = admin.query_iter(sql).unwrap();
        // `query_drop` would hide an error in any statement but the first.
        while let Some(set) = results.iter() {
            set.for_each(|row| drop(row.unwrap()));
        }
        self
    }

    pub fn value<T: mysql::prelude::FromRow>(&self, sql: &str) -> T {
        self.admin().query_first(sql).unwrap().unwrap()
    }

    /// Makes the table `t (id, n)` with ids 1 to `rows`, and `n` ten times the id.
    pub fn with_table(self, rows: u32) -> Self {
        self.run(table_sql(rows));
        self
    }

    /// The URL of a new account that has only `privileges`, on this database.
    pub fn account_url(&self, privileges: &str) -> String {
        let name = self.name();
        self.run(format!("CREATE USER {name} IDENTIFIED BY 'secret'; GRANT {privileges} ON {name}.* TO {name}"));
        format!("mysql://{name}:secret@127.0.0.1:{}/{name}", self.server.port())
    }

    pub fn builder(&self) -> Builder {
        patient(&self.url)
    }

    pub fn pool(&self, max_size: usize) -> Pool {
        self.builder().max_size(max_size).build().unwrap()
    }

    pub fn relayed(&self) -> (Relay, Builder) {
        let relay = Relay::to(self.server.port());
        let builder = patient(&relay.url(&self.url));
        (relay, builder)
    }

    pub fn kill(&self, connection_ids: &[u64]) {
        for id in connection_ids {
            self.run(format!("KILL {id}"));
            let sql = format!("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE ID = {id}");
            eventually("it is gone", || self.value::<u32>(&sql) == 0);
        }
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.value::<(String, u64)>(&format!("SHOW GLOBAL STATUS LIKE '{name}'")).1
    }

    /// How many statements in this database are running and contain `text`.
    pub fn running(&self, text: &str) -> usize {
        self.value(&format!(
            "SELECT COUNT(*) FROM information_schema.PROCESSLIST \
             WHERE DB = DATABASE() AND ID <> CONNECTION_ID() AND INSTR(INFO, '{text}') AND NOT INSTR(INFO, 'PROCESSLIST')"
        ))
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        // Its routines would stay in the catalog that later tests see.
        if self._turn.is_some() && !thread::panicking() {
            self.run(format!("DROP DATABASE {}", self.name()));
        }
    }
}

pub fn table_sql(rows: u32) -> String {
    let values: Vec<_> = (1..=rows).map(|id| format!("({id}, {})", id * 10)).collect();
    let insert = if rows == 0 { String::new() } else { format!("INSERT INTO t VALUES {}", values.join(",")) };
    format!("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT NOT NULL DEFAULT 0); {insert}")
}

pub fn patient(url: &str) -> Builder {
    Pool::builder(url).acquire_timeout(AGES).connect_timeout(AGES).cleanup_timeout(AGES).query_timeout(AGES)
}

pub fn value<T: FromRow>(conn: &Conn, sql: &str) -> T {
    conn.query_first(sql).unwrap().unwrap()
}

/// Fails if a `limit` that began at `started` has not yet passed, or was nearly ten times late.
#[track_caller]
pub fn assert_in_time(started: Instant, limit: Duration) {
    let took = started.elapsed();
    assert!(took >= limit && took < limit * 9, "a limit of {limit:?} took {took:?}");
}

pub fn connection_id(conn: &Conn) -> u64 {
    value(conn, "SELECT CONNECTION_ID()")
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < AGES, "never happened: {what}");
        co::sleep(ms(2)).unwrap();
    }
}

/// Runs `task(0)` to `task(count - 1)` as coroutines of one worker.
pub fn concurrently<T: Send + 'static>(count: usize, task: impl Fn(usize) -> T + Send + Sync + 'static) -> Vec<T> {
    let task = Arc::new(task);
    co::run(move || {
        let start = |index| {
            let task = task.clone();
            co::go(move || task(index)).unwrap()
        };
        let handles: Vec<_> = (0..count).map(start).collect();
        handles.into_iter().map(|handle| handle.join().unwrap()).collect()
    })
    .unwrap()
}

/// Asserts that all `size` connections can be held at once, and that none is in a transaction.
pub fn assert_whole(pool: &Pool, size: usize) {
    let held: Vec<_> = (0..size).map(|_| pool.acquire().unwrap()).collect();
    for conn in &held {
        // This fails inside a transaction, on both servers.
        conn.query_drop("SET TRANSACTION READ WRITE").unwrap();
    }
}

/// The text of every warning that the process has logged since the first call.
pub fn warnings() -> String {
    struct Collector;
    static TEXT: Mutex<String> = Mutex::new(String::new());
    impl tracing::Subscriber for Collector {
        fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
            *metadata.level() <= tracing::Level::WARN
        }
        fn event(&self, event: &tracing::Event<'_>) {
            event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| {
                *TEXT.lock().unwrap() += &format!("{value:?}\n");
            });
        }
        fn new_span(&self, _: &tracing::span::Attributes<'_>) -> tracing::Id {
            tracing::Id::from_u64(1)
        }
        fn record(&self, _: &tracing::Id, _: &tracing::span::Record<'_>) {}
        fn record_follows_from(&self, _: &tracing::Id, _: &tracing::Id) {}
        fn enter(&self, _: &tracing::Id) {}
        fn exit(&self, _: &tracing::Id) {}
    }
    static INSTALL: std::sync::Once = std::sync::Once::new();
    INSTALL.call_once(|| tracing::subscriber::set_global_default(Collector).unwrap());
    TEXT.lock().unwrap().clone()
}

/// The values of a row of the `mysql` crate, which has another release of `mysql_common`.
pub fn values_of(row: mysql::Row) -> Vec<Value> {
    let convert = |value| match value {
        mysql::Value::NULL => Value::NULL,
        mysql::Value::Bytes(bytes) => Value::Bytes(bytes),
        mysql::Value::Int(number) => Value::Int(number),
        mysql::Value::UInt(number) => Value::UInt(number),
        mysql::Value::Float(number) => Value::Float(number),
        mysql::Value::Double(number) => Value::Double(number),
        mysql::Value::Date(y, m, d, h, min, s, micros) => Value::Date(y, m, d, h, min, s, micros),
        mysql::Value::Time(sign, d, h, min, s, micros) => Value::Time(sign, d, h, min, s, micros),
    };
    row.unwrap().into_iter().map(convert).collect()
}
