use crate::support::*;
use may_swoole_runtime::{self as co, Channel, ErrorKind, Lock, Timer, host};
use std::{
    fs::File,
    io,
    os::unix::net::UnixStream,
    sync::{Mutex, mpsc},
    thread,
};

#[test]
fn a_deadlock_names_each_coroutine_and_runs_its_defers() {
    let output = in_own_process(|| {
        let deadlock = co::run(|| {
            co::defer(|| println!("defer"));
            let (lock, channel) = (Lock::new(()), Channel::<()>::new(1));
            let shared = lock.clone();
            go(move || shared.lock().map(|_guard| channel.pop())).detach();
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
fn a_main_thread_that_waits_with_a_timeout_may_still_push() {
    let output = in_own_process(|| {
        let (send, channel) = mpsc::channel();
        let worker = thread::spawn(move || {
            co::try_run(|| {
                let channel = Channel::new(1);
                send.send(channel.clone()).unwrap();
                channel.pop()
            })
        });
        let pushed = channel.recv().unwrap();
        assert!(channel.recv_timeout(ms(1500)).is_err());
        pushed.push(7).unwrap();
        assert_eq!(worker.join().unwrap(), Ok(7));
    });
    output.succeeded();
}

#[test]
fn a_coroutine_that_blocks_its_worker_is_named_once_with_what_blocks() {
    static HEARD: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    struct Heard;
    impl io::Write for Heard {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            HEARD.lock().unwrap().write(bytes)
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let heard = || String::from_utf8(HEARD.lock().unwrap().clone()).unwrap();
    let output = in_own_process(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::fmt().with_writer(|| Heard).finish()).unwrap();
        co::set_blocked_warning(Some(ms(300)));
        let (socket, _other) = UnixStream::pair().unwrap();
        socket.set_read_timeout(Some(ms(900))).unwrap();
        let blockers: [(&str, &(dyn Fn() + Sync)); 4] = [
            ("it sleeps", &|| thread::sleep(ms(900))),
            ("it waits for a socket", &|| drop(io::Read::read(&mut &socket, &mut [0]))),
            ("it waits for a parking_lot lock", &|| thread::park_timeout(ms(900))),
            ("it computes", &std::hint::spin_loop),
        ];
        run(|| co::sleep(ms(500))).unwrap();
        for (cause, block) in blockers {
            run(|| {
                assert!(heard().is_empty() && !host::is_stuck(host::loop_id()));
                host::name_coroutine(host::Label::new("GET /slow"));
                while heard().is_empty() {
                    block();
                }
                assert!(host::is_stuck(host::loop_id()));
                thread::sleep(ms(250));
                co::sleep(ms(0)).unwrap();
                assert!(!host::is_stuck(host::loop_id()));
            });
            let warning = heard();
            assert!(
                warning.contains("which serves GET /slow, has blocked its worker") && warning.contains(cause),
                "{warning}"
            );
            assert_eq!(warning.lines().count(), 1);
            HEARD.lock().unwrap().clear();
        }
    });
    output.succeeded();
}

#[test]
fn a_fatal_guard_aborts_even_if_it_cannot_print() {
    let output = in_own_process(|| {
        rustix::stdio::dup2_stderr(File::options().write(true).open("/dev/full").unwrap()).unwrap();
        let _ = co::run(|| may::coroutine::sleep(LONG));
    });
    assert_eq!(output.signal, Some(libc::SIGABRT));
}

#[test]
fn a_yield_through_may_ends_the_process() {
    let output = in_own_process(|| run(|| (may::coroutine::yield_now(), thread::sleep(LONG)).0));
    assert_eq!(output.signal, Some(libc::SIGABRT));
    assert!(output.stderr.contains("waited through the `may` crate"), "{}", output.stderr);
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
