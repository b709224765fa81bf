use std::fs;
use std::process::Command;

use mysql::prelude::Queryable;
use rustix::process::Signal;

use crate::demo::{DB, Demo, ENGINES, command, select, user_json};

#[test]
fn with_no_url_it_serves_a_private_database_and_removes_it() {
    for (engine, signal) in ENGINES.into_iter().zip([Signal::INT, Signal::TERM]) {
        let temporary = tempfile::tempdir().unwrap();
        let folders = || fs::read_dir(&temporary).unwrap().count();
        let mut demo = Demo::spawn(command(engine).env("TMPDIR", temporary.path()));
        let curl = Command::new("curl").args(["--silent", "--noproxy", "*", &demo.address]).output().unwrap();
        assert_eq!(curl.stdout, br#"[{"id":1,"name":"user1","email":"user1@example.com","balance":1000}]"#);
        assert_eq!(folders(), 1);
        assert!(demo.signal(signal).success());
        assert_eq!(folders(), 0);
    }
}

#[test]
fn a_given_database_is_seeded_only_on_request_and_only_once() {
    let url = DB.create_database();
    let unseeded = Demo::spawn(command("native").env("DATABASE_URL", &url));
    assert_eq!(unseeded.ask("GET /"), (500, "Internal Server Error\n".into()));

    assert_eq!(Demo::on(&url, "native", &[]).ask("GET /users/10000"), (200, user_json(10000, 1000)));
    assert_eq!(select::<(i32, i32)>(&url, "SELECT COUNT(*), MIN(id) FROM users"), (10000, 1));

    let mut admin = mysql::Conn::new(url.as_str()).unwrap();
    admin.query_drop("DELETE FROM users WHERE id > 1").unwrap();
    admin.query_drop("ALTER TABLE users ADD note TEXT DEFAULT ('é/')").unwrap();
    let row = r#"[{"id":1,"name":"user1","email":"user1@example.com","balance":1000,"note":"\u00e9\/"}]"#;
    assert_eq!(Demo::on(&url, "native", &[]).ask("GET /"), (200, row.into()));
    assert_eq!(select::<i32>(&url, "SELECT COUNT(*) FROM users"), 1);
}

#[test]
fn each_mistake_gives_one_clear_line() {
    for engine in ENGINES {
        let running = Demo::start(engine);
        // Only root may listen on port 1, and no test does.
        let unreachable = DB.url().replace(&format!(":{}/", DB.port()), ":1/");
        for (url, listen, cause) in [
            ("postgres://app:hunter2@localhost/test".into(), "127.0.0.1:0", "mysql://"),
            (DB.url().replace(DB.password(), "hunter2"), "127.0.0.1:0", "Access denied"),
            (unreachable, "127.0.0.1:0", "127.0.0.1:1"),
            (DB.url(), &running.address, "in use"),
        ] {
            let output = command(engine).args(["--database-url", &url, "--listen", listen]).output().unwrap();
            let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert_eq!((output.status.code(), printed.lines().count()), (Some(1), 1), "{printed}");
            assert!(printed.contains(cause), "{printed}");
            assert!(!printed.contains("hunter2") && !printed.contains(DB.password()), "{printed}");
        }
    }
}
