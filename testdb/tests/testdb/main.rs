//! The test database and the relay, on a real server.

mod clean_up;
mod relay;
mod server;

use std::sync::LazyLock;

use may_swoole_testdb::TestDb;

static DB: LazyLock<TestDb> = LazyLock::new(|| TestDb::builder().tls().arg("--max-connections=123").start());

fn connect(url: &str) -> mysql::Result<mysql::Conn> {
    mysql::Conn::new(format!("{url}?prefer_socket=false").as_str())
}
