//! Reaching a server and logging in.

use std::{
    io::Write,
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use may_swoole::pool::{Error, ErrorKind, Pool};

use crate::support::*;

fn user_of(url: &str) -> Result<String, Error> {
    Ok(value(&patient(url).build()?.acquire()?, "SELECT SUBSTRING_INDEX(USER(), '@', 1)"))
}

#[test]
fn each_kind_of_failure_has_its_own_one_line_error_without_the_password() {
    let db = Db::new();
    let port = db.server.port();
    let cases = [
        (format!("mysql://root:s3cret@127.0.0.1:{port}/test"), ErrorKind::Refused, "1045"),
        (format!("{}_missing", db.url), ErrorKind::Refused, "Unknown database"),
        (
            format!("mysql://root:s3cret@localhost/test?socket={}.missing", db.server.socket().display()),
            ErrorKind::Unreachable,
            "No such file",
        ),
        ("postgres://root:s3cret@127.0.0.1/test".into(), ErrorKind::Config, "mysql"),
        (format!("mysql://root:s3cret@127.0.0.1:{port}/test?compress=true"), ErrorKind::Config, "compress"),
    ];
    for (url, kind, cause) in cases {
        let error = user_of(&url).unwrap_err();
        let text = format!("{error} {error:?}");
        assert!(error.kind() == kind && text.contains(cause), "{text}");
        assert!(!text.contains('\n') && !text.contains("s3cret") && !text.contains(db.server.password()), "{text}");
    }
    let lazy = patient(&format!("mysql://root:wrong@127.0.0.1:{port}")).build_lazy().unwrap();
    assert_eq!(lazy.acquire().unwrap_err().code(), Some(1045));
    let error = db.builder().init("SET nonsense = 1").build().unwrap_err();
    assert!(error.to_string().contains("init statement 1"), "{error}");
    assert_eq!(db.builder().min_idle(65).build().unwrap_err().kind(), ErrorKind::Config);
}

#[test]
fn something_that_is_not_a_mysql_server_gives_an_error() {
    let greetings: [&[u8]; 4] =
        [b"", b"HTTP/1.1 400 Bad Request\r\n\r\n", b"\x03\0\0\0\x0a\0\0", b"\xff\xff\xff\0\x0a"];
    for greeting in greetings {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("mysql://root@{}", listener.local_addr().unwrap());
        thread::spawn(move || listener.incoming().for_each(|client| drop(client.unwrap().write_all(greeting))));
        assert_eq!(user_of(&url).unwrap_err().kind(), ErrorKind::Unreachable);
    }
}

#[test]
fn every_way_to_name_the_server_works() {
    let db = Db::new();
    let (port, socket, password) = (db.server.port(), db.server.socket(), "p@ss/w:o#r?d%x");
    db.run(format!("CREATE USER typed IDENTIFIED BY '{password}'"));
    let urls = [
        format!("mysql://typed:{password}@127.0.0.1:{port}"),
        format!("mysql://typed:p%40ss%2Fw%3Ao%23r%3Fd%25x@localhost:{port}"),
        format!("mysql://typed:{password}@[::ffff:127.0.0.1]:{port}"),
        format!("mysql:host=127.0.0.1;port={port};charset=utf8mb4;user=typed;password={password}"),
        format!("mysql:unix_socket={};user=typed;password={password}", socket.display()),
    ];
    for url in urls {
        assert_eq!(user_of(&url).unwrap(), "typed", "{url}");
    }
}

/// On MySQL the first login after a flush takes the full path: RSA over TCP, the password itself where that is private.
#[test]
fn logins_work_with_a_cold_and_a_warm_password_cache() {
    let db = Db::new();
    db.run("CREATE USER cold IDENTIFIED BY 'a password that is longer than the nonce'; CREATE USER open");
    let base = format!("mysql://cold:a password that is longer than the nonce@localhost:{}", db.server.port());
    let mut urls = vec![base.clone(), format!("{base}?socket={}", db.server.socket().display())];
    urls.extend((cfg!(feature = "mysql-tls") && db.server.offers_tls()).then(|| format!("{base}?ssl-mode=REQUIRED")));
    for url in urls {
        db.run("FLUSH PRIVILEGES");
        assert_eq!([user_of(&url).unwrap(), user_of(&url).unwrap()], ["cold", "cold"], "{url}");
    }
    assert_eq!(user_of(&format!("mysql://open@127.0.0.1:{}", db.server.port())).unwrap(), "open");
}

#[cfg(feature = "mysql-tls")]
#[test]
fn tls_verifies_the_chain_and_the_name() {
    let db = Db::new().with_table(100);
    if !db.server.offers_tls() {
        return assert!(user_of(&format!("{}?ssl=true", db.url)).unwrap_err().to_string().contains("not offer"));
    }
    let ca = db.server.ca_file().display().to_string();
    let by_name = db.url.replace("127.0.0.1", "localhost");
    for url in [format!("{by_name}?ssl-ca={ca}"), format!("{}?ssl-mode=VERIFY_CA&ssl-ca={ca}", db.url)] {
        let pool = patient(&url).max_size(2).build().unwrap();
        let (_, cipher): (String, String) = value(&pool.acquire().unwrap(), "SHOW STATUS LIKE 'Ssl_cipher'");
        assert_ne!(cipher, "");
        let reader = pool.clone();
        concurrently(100, move |index| {
            let n = reader.with_conn(|conn| conn.exec_first("SELECT n FROM t WHERE id = ?", (index + 1,)));
            assert_eq!(n.unwrap(), Some(10 * index + 10));
        });
        assert_eq!(value::<String>(&pool.acquire().unwrap(), "SELECT REPEAT('x', 1000000)").len(), 1_000_000);
        assert_eq!(pool.stats().closed.dead, 0);
    }
    for (url, cause) in
        [(format!("{}?ssl-ca={ca}", db.url), "not valid for name"), (format!("{by_name}?ssl=true"), "UnknownIssuer")]
    {
        let error = user_of(&url).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let without_tls = Db::alone();
    assert!(user_of(&format!("{}?ssl-mode=REQUIRED", without_tls.url)).unwrap_err().to_string().contains("not offer"));
}

#[test]
fn rotated_credentials_fail_no_request() {
    let db = Db::new();
    db.run("CREATE USER blue IDENTIFIED BY 'first'; CREATE USER green IDENTIFIED BY 'second'");
    let current = Arc::new(Mutex::new(("blue", "first")));
    let source = current.clone();
    let builder = patient(&format!("mysql://127.0.0.1:{}", db.server.port())).max_size(3).credentials(move || {
        let (user, password) = *source.lock().unwrap();
        Ok((user.into(), password.into()))
    });
    let pool: Pool = builder.build().unwrap();
    let users = concurrently(10, move |index| {
        let user = || value::<String>(&pool.acquire().unwrap(), "SELECT SUBSTRING_INDEX(USER(), '@', 1)");
        let before = user();
        if index == 5 {
            *current.lock().unwrap() = ("green", "second");
            pool.retire();
        }
        eventually("the new user is in use", || user() == "green");
        before
    });
    assert_eq!(users[0], "blue");
}

#[test]
fn an_unknown_user_is_denied_whichever_plugin_the_server_picks_for_it() {
    let db = Db::new();
    for number in 0..12 {
        let error = user_of(&format!("mysql://mistyped{number}:pw@127.0.0.1:{}", db.server.port())).unwrap_err();
        assert!(error.code().is_some() && error.to_string().to_lowercase().contains("access denied"), "{error}");
    }
    // MariaDB has no such plugin, and a build with yaSSL has no RSA for it.
    if db.server.is_mariadb() || !db.server.offers_tls() {
        return;
    }
    db.run("CREATE USER old IDENTIFIED WITH sha256_password BY 'pw'; CREATE USER bare IDENTIFIED WITH sha256_password");
    let address = format!("localhost:{}", db.server.port());
    let socket = format!("?socket={}", db.server.socket().display());
    for options in ["", &socket].into_iter().chain(cfg!(feature = "mysql-tls").then_some("?ssl-mode=REQUIRED")) {
        assert_eq!(user_of(&format!("mysql://old:pw@{address}{options}")).unwrap(), "old");
        assert_eq!(user_of(&format!("mysql://bare@{address}{options}")).unwrap(), "bare");
        assert_eq!(user_of(&format!("mysql://old:wrong@{address}{options}")).unwrap_err().code(), Some(1045));
    }
}

#[cfg(feature = "mysql-tls")]
pub fn is_encrypted(url: &str) -> bool {
    let conn = patient(url).build().unwrap().acquire().unwrap();
    !value::<(String, String)>(&conn, "SHOW STATUS LIKE 'Ssl_cipher'").1.is_empty()
}

#[cfg(feature = "mysql-tls")]
#[test]
fn tls_is_preferred_to_a_remote_server() {
    // A host counts as remote by its name, and this is another one for the loopback address.
    let remote = |url: &str| url.replace("127.0.0.1", "127.1");
    let db = Db::new();
    let offers_tls = db.server.offers_tls();
    assert_eq!(
        [remote(&db.url), format!("{}?ssl-mode=PREFERRED", db.url)].map(|url| is_encrypted(&url)),
        [offers_tls; 2]
    );
    assert!(!is_encrypted(&db.url) && !is_encrypted(&format!("{}?ssl-mode=DISABLED", remote(&db.url))));

    let (relay, _) = db.relayed();
    let handshake = relay.inject(may_swoole_testdb::Fault::drop_reply([0x16, 3, 1]));
    assert!(!is_encrypted(&remote(&relay.url(&db.url))) && handshake.is_triggered() == offers_tls);
    assert!(!is_encrypted(&remote(&Db::alone().url)), "that server offers no TLS");
}
