use crate::support::*;
use may_swoole_runtime::{self as co, Channel, ErrorKind, Lock, Timer, host};
use std::{sync::mpsc, thread};

#[test]
fn a_deadlock_names_each_coroutine_and_runs_its_defers() {
    let output = in_own_process(|| {
        let deadlock = co::run(|| {
            co::defer(|| println!("defer"));
            let (lock, channel) = (Lock::new(()), Channel::<()>::new(1));
            let shared = lock.clone();
            go(move || shared.lock().map(|_guard| channel.pop()));
            let _ = go(move || lock.lock().map(drop)).join();
            println!("not reached");
        });
        assert_eq!(kind(deadlock.clone()), ErrorKind::Deadlock);
        println!("{}", deadlock.unwrap_err());
    });
    let report = output.succeeded().stdout;
    let lines: Vec<_> = report.lines().collect();
    assert_eq!(lines[..2], ["defer", "deadlock: all coroutines wait on each other:"]);
    assert_eq!(lines.len(), 5);
    for (index, wait) in ["join for coroutine 3", "Channel::pop", "Lock::lock"].into_iter().enumerate() {
        let line = lines[index + 2];
        assert!(line.starts_with(&format!("  coroutine {}, started at {}:", index + 1, file!())), "{line}");
        assert!(line.ends_with(&format!(", waits in {wait}")), "{line}");
    }
}

#[test]
fn a_deadlock_across_workers_and_scopes_is_found() {
    let output = in_own_process(|| {
        let channel = Channel::<()>::new(1);
        let stuck = || kind(co::run(|| co::parallel(2, || drop(channel.pop()))));
        thread::scope(|threads| {
            let workers = [threads.spawn(stuck), threads.spawn(stuck)];
            assert_eq!(workers.map(|worker| worker.join().unwrap()), [ErrorKind::Deadlock; 2]);
        });
    });
    output.succeeded();
}

#[test]
fn a_long_wait_that_something_can_end_is_no_deadlock() {
    const DELAY: std::time::Duration = std::time::Duration::from_millis(700);
    let wakers: [fn(Channel<()>); 6] = [
        |channel| drop(thread::spawn(move || (thread::sleep(DELAY), channel.close()))),
        |channel| drop(thread::spawn(move || (thread::park_timeout(DELAY), channel.close()))),
        |channel| drop(thread::spawn(move || run(|| (co::sleep(DELAY), channel.close())))),
        |channel| drop(thread::spawn(move || in_may(move || (co::sleep(DELAY), channel.close())))),
        |channel| drop(Timer::after(DELAY, move || _ = channel.close())),
        |channel| host::spawn_task(async move { (tokio::time::sleep(DELAY).await, channel.close()).0 }),
    ];
    let output = in_own_process(|| {
        for wake_later in wakers {
            let channel = Channel::new(1);
            assert_eq!(kind(run(|| (wake_later(channel.clone()), channel.pop()).1)), ErrorKind::Closed);
        }
    });
    output.succeeded();
}

#[test]
fn a_coroutine_that_blocks_its_worker_is_named_once() {
    let output = in_own_process(|| {
        run(|| {
            co::sleep(ms(800)).unwrap();
            go(|| thread::sleep(ms(3000)));
        });
    });
    let warnings = output.succeeded().stderr;
    let named = format!("coroutine 2, started at {}:", file!());
    assert_eq!(warnings.matches(&named).count(), 1, "{warnings}");
    assert!(warnings.contains("has blocked its worker"), "{warnings}");
}

#[test]
fn run_cannot_nest() {
    let nested = run(|| co::run(|| {})).unwrap_err();
    assert!(nested.to_string().contains("co::run cannot be called inside co::run"));
    assert_eq!(in_may(|| kind(co::run(|| {}))), ErrorKind::Misuse);
    assert_eq!(run(|| co::blocking(|| co::run(|| 1))), Ok(Ok(1)));
}

#[test]
fn async_code_cannot_wait_but_can_use_what_is_ready() {
    async fn misuse() {
        let channel = Channel::new(1);
        channel.push(1).unwrap();
        assert_eq!(channel.pop(), Ok(1));
        assert!(channel.pop().unwrap_err().to_string().contains("inside an async task"));
        assert_eq!([kind(co::sleep(LONG)), kind(co::wait(async {})), kind(co::run(|| {}))], [ErrorKind::Misuse; 3]);
        assert_eq!(channel.stats().consumer_num, 0);
    }
    run(|| co::wait(tokio::spawn(misuse())).unwrap().unwrap());
    run(|| co::wait(misuse())).unwrap();
    co::wait(async { tokio::spawn(misuse()).await }).unwrap().unwrap();
    co::wait(misuse()).unwrap();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(misuse());
}

#[test]
fn go_outside_run_says_so() {
    let (ran, has_run) = mpsc::channel();
    assert!(co::go(move || ran.send(())).unwrap_err().to_string().contains("inside co::run"));
    assert_eq!(has_run.recv(), Err(mpsc::RecvError));
}
