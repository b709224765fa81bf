//! Blocking libraries, unmodified, under the hooks.

use may_swoole::{
    co::{self, Hooks},
    pool::generic::{Pool, Settings},
};
use may_swoole_testdb::TestDb;
use mysql::prelude::Queryable;
use rayon::prelude::*;
use std::{
    fmt::Debug,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Barrier, LazyLock, Mutex, OnceLock},
    thread,
    time::Duration,
};
use tokio_rustls::rustls;

#[allow(dead_code)]
#[path = "../examples/hooked_mysql.rs"]
mod hooked_mysql;

const CALLERS: usize = 64;
const WAIT: Duration = Duration::from_millis(200);

fn hooked<T>(f: impl FnOnce() -> T) -> T {
    co::run(|| co::with_hooks(Hooks::ALL, f)).unwrap()
}

/// Makes all calls on one worker, and checks that each began before any ended. `prepare` is not counted.
fn overlap<C, T: Send>(prepare: impl Fn() -> C + Sync, call: impl Fn(C, usize) -> T + Sync) -> Vec<T> {
    let (prepared, events) = (Barrier::new(CALLERS), Mutex::new(String::new()));
    let caller = |index| {
        let client = prepare();
        prepared.wait();
        events.lock().unwrap().push('(');
        let value = call(client, index);
        events.lock().unwrap().push(')');
        value
    };
    let values = hooked(|| co::map(0..CALLERS, caller)).unwrap();
    // On a busy machine the first reply can come before the last request is made. Without hooks, none overlap.
    let events = events.into_inner().unwrap();
    assert!(events.starts_with(&"(".repeat(CALLERS / 4)), "{events}");
    values
}

#[track_caller]
fn same_as_on_a_thread<T: Debug + PartialEq>(call: impl Fn() -> T) -> T {
    let plain = call();
    assert_eq!(hooked(call), plain);
    plain
}

#[test]
fn the_mysql_crate_alone_and_in_the_generic_pool() {
    let db = TestDb::start();
    let options = mysql::OptsBuilder::from_opts(mysql::Opts::from_url(&db.url()).unwrap()).prefer_socket(false);
    let connect = || mysql::Conn::new(options.clone()).unwrap();
    let ask = |mut conn: mysql::Conn, index| conn.exec_first("SELECT ? + SLEEP(0.2)", (index,)).unwrap();
    assert_eq!(overlap(connect, ask), Vec::from_iter((0..CALLERS).map(Some)));

    let large = "x".repeat(3 << 20);
    assert!(same_as_on_a_thread(|| connect().exec_first("SELECT ?", (&large,)).unwrap() == Some(large.clone())));
    assert!(same_as_on_a_thread(|| connect().query_drop("SELEKT").unwrap_err().to_string()).contains("1064"));
    let impatient = || mysql::Conn::new(options.clone().read_timeout(Some(5 * WAIT))).unwrap();
    assert!(
        same_as_on_a_thread(|| impatient().query_drop("SELECT SLEEP(9)").unwrap_err().to_string())
            .contains("os error 11")
    );

    let pool = Pool::new(hooked_mysql::Mysql(options.into()), Settings::default().max_size(CALLERS)).unwrap();
    pool.set_default().unwrap();
    assert_eq!(overlap(|| (), |(), _| hooked_mysql::slow(200).unwrap()), [200; CALLERS]);
    assert!(pool.stats().opened >= 16);
}

#[test]
fn a_connection_whose_hooked_call_was_given_up_is_not_lent_again() {
    struct Trusting(hooked_mysql::Mysql);
    impl may_swoole::pool::generic::Manager for Trusting {
        type Connection = mysql::Conn;

        fn connect(&self) -> Result<mysql::Conn, may_swoole::pool::generic::BoxError> {
            self.0.connect()
        }

        fn check(&self, connection: &mut mysql::Conn) -> Result<(), may_swoole::pool::generic::BoxError> {
            self.0.check(connection)
        }
    }
    let db = TestDb::start();
    let manager = Trusting(hooked_mysql::Mysql(mysql::Opts::from_url(&db.url()).unwrap()));
    let pool = Pool::new(manager, Settings::default().max_size(1)).unwrap();
    hooked(|| {
        let mut conn = pool.acquire().unwrap();
        assert!(co::timeout(WAIT, || conn.query_drop("SELECT 1 + SLEEP(1)")).is_err());
        drop(conn);
        assert_eq!(pool.acquire().unwrap().query_first("SELECT 2").unwrap(), Some(2));
    });
}

#[test]
fn the_blocking_redis_client() {
    let server = may_swoole_testdb::TestRedis::start();
    let client = redis::Client::open(server.url()).unwrap();
    let connect = || client.get_connection().unwrap();
    let pop = |conn: &mut redis::Connection, seconds: f64| {
        redis::cmd("BLPOP").arg("empty").arg(seconds).query::<Option<(String, String)>>(conn)
    };
    assert_eq!(overlap(connect, |mut conn, _| pop(&mut conn, 0.2).unwrap()), [const { None }; CALLERS]);

    assert!(
        same_as_on_a_thread(|| redis::cmd("NOPE").exec(&mut connect()).unwrap_err().to_string())
            .contains("unknown command")
    );
    let timed_out = same_as_on_a_thread(|| {
        let mut conn = connect();
        conn.set_read_timeout(Some(WAIT)).unwrap();
        pop(&mut conn, 0.0).map_err(|error| (error.is_timeout(), error.to_string()))
    });
    assert!(timed_out.unwrap_err().0);
}

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

/// Answers `GET /TEXT` with `TEXT` after a wait, over TLS. Returns its URL and its certificate.
fn slow_https_server() -> (String, ureq::tls::Certificate<'static>) {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config =
        Arc::new(config.with_single_cert(vec![identity.cert.der().clone()], identity.signing_key.into()).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://localhost:{}", listener.local_addr().unwrap().port());
    let answer = move |socket| {
        let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket);
        thread::spawn(move || {
            let head = Vec::from_iter(
                BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
            );
            let text = head.first()?.split(['/', ' ']).nth(2)?;
            thread::sleep(WAIT);
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}", text.len()).ok()
        });
    };
    thread::spawn(move || listener.incoming().flatten().for_each(answer));
    (url, ureq::tls::Certificate::from_der(identity.cert.der()).to_owned())
}

#[test]
fn ureq_over_tls() {
    let (url, certificate) = slow_https_server();
    let get = |roots: Vec<_>, limit, text: usize| {
        let tls = ureq::tls::TlsConfig::builder().root_certs(roots.into());
        let tls = tls.unversioned_rustls_crypto_provider(provider()).build();
        let agent =
            ureq::Agent::config_builder().proxy(None).tls_config(tls).timeout_recv_response(limit).build().new_agent();
        agent
            .get(format!("{url}/{text}"))
            .call()
            .and_then(|reply| reply.into_body().read_to_string())
            .map_err(|error| error.to_string())
    };
    let trusted = || vec![certificate.clone()];
    assert_eq!(
        overlap(trusted, |roots, index| get(roots, None, index)),
        Vec::from_iter((0..CALLERS).map(|index| Ok(index.to_string())))
    );
    assert!(same_as_on_a_thread(|| get(Vec::new(), None, 0)).unwrap_err().contains("UnknownIssuer"));
    assert!(same_as_on_a_thread(|| get(trusted(), Some(WAIT / 100), 0)).unwrap_err().contains("timeout"));
}

#[test]
fn rayon_keeps_working() {
    let slowly = |_: &u64| thread::sleep(Duration::from_millis(5));
    let sum = |last| (0..=last).into_par_iter().inspect(slowly).sum::<u64>();
    assert_eq!(hooked(|| co::map(1..=6, sum)).unwrap(), [1, 3, 6, 10, 15, 21]);
}

#[test]
fn first_requests_share_a_lazy_pool_and_a_mutex_that_is_held_across_a_query() {
    use may_swoole::{http::Server, pool};
    static URL: OnceLock<String> = OnceLock::new();
    static POOL: LazyLock<pool::Pool> = LazyLock::new(|| pool::Pool::builder(URL.wait()).build().unwrap());
    static COUNT: Mutex<u32> = Mutex::new(0);

    #[may_swoole::with_conn(pool = POOL)]
    fn count(conn: &pool::Conn) -> pool::Result<u32> {
        let mut count = COUNT.lock().unwrap();
        *count = conn.exec_first("SELECT ? + 1 + SLEEP(0.05)", (*count,))?.unwrap();
        Ok(*count)
    }

    let db = TestDb::start();
    URL.set(db.url()).unwrap();
    let server = Server::new("127.0.0.1:0").workers(1).on_request(|_, response| Ok(response.json(&count()?)?));
    let client = server.test_client().unwrap();
    let mut counts = co::try_run(|| co::map(0..3, |_| client.get("/").send().unwrap().json::<u32>().unwrap())).unwrap();
    counts.sort_unstable();
    assert_eq!(counts, [1, 2, 3]);
}
