//! The port in `examples/orders` answers as its PHP original did on Swoole 6.2.2.

mod client;
#[allow(dead_code)]
#[path = "../../examples/orders/main.rs"]
mod orders;
mod requests;

use may_swoole_testdb::TestDb;
use mysql::prelude::Queryable;
use std::{
    fs,
    net::{TcpListener, TcpStream},
    process::Command,
};

fn start_shop_database() -> TestDb {
    let db = TestDb::start();
    let mut admin = db.admin();
    admin.query_drop("SET NAMES utf8mb4").unwrap();
    for statement in include_str!("../../examples/orders/schema.sql").trim().split_terminator(';') {
        admin.query_drop(statement).unwrap();
    }
    db
}

#[test]
fn the_port_answers_as_swoole_did() {
    let db = start_shop_database();
    let server = orders::service(&db.url(), 0).unwrap().spawn().unwrap();
    let (answers, recorded) = (requests::replay(server.local_addr()), include_str!("swoole.txt"));
    for (answer, recorded) in answers.split("\n\n").zip(recorded.split("\n\n")) {
        assert_eq!(answer, recorded);
    }
    assert_eq!(answers, recorded);
    server.stop().unwrap();
}

#[test]
#[ignore = "rewrites swoole.txt, and needs PHP with Swoole"]
fn record() {
    let db = start_shop_database();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let php = Command::new("php")
        .args(["examples/orders/service.php", &address.port().to_string()])
        .env("DATABASE_URL", db.url())
        .spawn()
        .expect("recording needs php");
    // SIGTERM, as `Child::kill` would leave Swoole's workers behind.
    let _php = scopeguard::guard(php, |mut php| {
        Command::new("sh").args(["-c", &format!("kill {}", php.id())]).status().unwrap();
        php.wait().unwrap();
    });
    client::until(|| TcpStream::connect(address).is_ok());
    fs::write("tests/porting/swoole.txt", requests::replay(address)).unwrap();
}
