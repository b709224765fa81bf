//! The example programs, against servers that the tests start.

use may_swoole::co::{self, net::TcpListener};
use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

#[allow(dead_code)]
#[path = "../examples/http_client.rs"]
mod http_client;
#[allow(dead_code)]
#[path = "../examples/redis_client.rs"]
mod redis_client;
#[cfg(feature = "pool")]
#[allow(dead_code)]
#[path = "../examples/redis_pool.rs"]
mod redis_pool;

const LONG: Duration = Duration::from_secs(30);

#[test]
fn reqwest_has_a_hundred_requests_in_flight_on_one_worker() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    // It answers nobody until it has heard from all.
    let server = thread::spawn(move || {
        let requests = Vec::from_iter((0..100).map(|_| {
            let (stream, _) = listener.accept_timeout(LONG).unwrap();
            let head =
                Vec::from_iter(BufReader::new(&stream).lines().map(Result::unwrap).take_while(|l| !l.is_empty()));
            (stream, head[0].split(' ').nth(1).unwrap().to_owned())
        }));
        for (mut stream, path) in requests {
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{path}", path.len()).unwrap();
        }
    });
    let bodies = co::run(|| http_client::fetch_pages(&url)).unwrap().unwrap();
    assert_eq!(bodies, Vec::from_iter((1..=100).map(|page| format!("/?page={page}"))));
    server.join().unwrap();
}

/// The URL of a new Redis server, which ends with the guard.
fn start_redis() -> (String, impl Sized) {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("redis.sock");
    let server = Command::new("redis-server")
        .args(["--port", "0", "--save", "", "--unixsocket"])
        .arg(&socket)
        .current_dir(&folder)
        .stdout(Stdio::null())
        .spawn()
        .expect("this test needs redis-server");
    let server = scopeguard::guard(server, |mut server| drop((server.kill(), server.wait())));
    let started = Instant::now();
    while UnixStream::connect(&socket).is_err() {
        assert!(started.elapsed() < LONG, "redis-server did not start");
        thread::sleep(Duration::from_millis(5));
    }
    (format!("unix://{}", socket.display()), (server, folder))
}

#[cfg(feature = "pool")]
#[test]
fn a_redis_pool_serves_a_hundred_coroutines_over_two_runs() {
    let (url, _server) = start_redis();
    let pool = redis_pool::connect(&url).unwrap();
    for _ in 0..2 {
        let mut jobs = co::run(|| redis_pool::work_queue(&pool)).unwrap().unwrap();
        jobs.sort_unstable();
        assert_eq!(jobs, Vec::from_iter(0..100));
    }
    assert!(pool.stats().opened <= 8);
}

#[test]
fn redis_serves_a_hundred_coroutines_on_one_worker() {
    let (url, _server) = start_redis();
    let mut counts = co::run(|| redis_client::count_visits(&url)).unwrap().unwrap();
    counts.sort_unstable();
    assert_eq!(counts, Vec::from_iter(1..=100));
}
