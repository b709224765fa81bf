use std::io::BufRead;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};

use crate::demo::{DB, Demo, ENGINES, command, eventually, select, user_json};

fn wait_for_end(pid: i32) {
    eventually(|| !Path::new(&format!("/proc/{pid}")).exists());
}

/// Moves 1 from user `from` to a user of its own, again and again and with no retry. Returns how often.
fn transfer(demo: &Demo, from: usize, keeps_alive: bool, is_done: &AtomicBool) -> i64 {
    let (mut connection, mut count) = (None, 0);
    while !is_done.load(SeqCst) {
        let client = connection.get_or_insert_with(|| demo.connect());
        client.send(&format!("POST /transfer?from={from}&to={}&amount=1&hold_ms=2", from + 100), "");
        let is_last = String::from_utf8_lossy(client.0.fill_buf().unwrap()).contains("connection: close");
        assert_eq!(client.receive().0, 200);
        connection.take_if(|_| is_last || !keeps_alive);
        count += 1;
    }
    count
}

#[test]
fn ten_reloads_under_load_fail_no_transfer_and_the_balances_add_up() {
    let url = DB.create_database();
    let mut demo = Demo::on(&url, "native", &["--pool-size=8", "--acquire-timeout-ms=90000"]);
    let is_done = AtomicBool::new(false);
    let transfers: i64 = thread::scope(|scope| {
        let (demo, is_done) = (&demo, &is_done);
        let clients =
            Vec::from_iter((1..=8).map(|from| scope.spawn(move || transfer(demo, from, from % 2 == 0, is_done))));
        let reloads = scope.spawn(|| {
            for _ in 0..10 {
                let old = demo.pid();
                demo.send_signal(Signal::USR1);
                wait_for_end(old);
            }
        });
        let reloaded = reloads.join();
        is_done.store(true, SeqCst);
        reloaded.unwrap();
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });
    let sums = select::<(i64, i64)>(&url, "SELECT SUM(balance), SUM(IF(id > 100, balance - 1000, 0)) FROM users");
    assert_eq!(sums, (10_000_000, transfers));
    assert!(transfers > 0 && demo.signal(Signal::TERM).success());
}

#[test]
fn the_private_database_outlasts_a_reload_and_a_crash() {
    for engine in ENGINES {
        let demo = Demo::spawn(&mut command(engine));
        assert_eq!(demo.ask("POST /transfer?from=7&to=8&amount=25").0, 200);
        let first = demo.pid();
        demo.send_signal(Signal::USR1);
        wait_for_end(first);
        let second = demo.pid();
        kill_process(Pid::from_raw(second).unwrap(), Signal::KILL).unwrap();
        wait_for_end(second);
        // The supervisor holds no socket for may_minihttp, which binds its own.
        eventually(|| std::net::TcpStream::connect(&demo.address).is_ok());
        assert_eq!(demo.ask("GET /users/7"), (200, user_json(7, 975)));
    }
}
