use crate::support::*;
use may_swoole_runtime::{self as co, Channel, ErrorKind};
use std::{
    future::{pending, poll_fn},
    rc::Rc,
    task::Poll,
    thread,
    time::{Duration, Instant},
};
use tokio::task::coop::consume_budget;

/// Calls `check` in one of our coroutines, on a plain thread, and in a coroutine of `may`'s scheduler.
fn everywhere(check: fn()) {
    run(check);
    check();
    in_may(check);
}

#[test]
fn futures_may_borrow_and_use_tokio() {
    everywhere(|| {
        let local = Rc::new(20);
        let sum = co::wait(async {
            tokio::time::sleep(ms(1)).await;
            *local + tokio::spawn(async { 22 }).await.unwrap()
        });
        assert_eq!(sum, Ok(42));
    });
}

#[test]
fn timeouts_under_a_millisecond_expire_and_never_early() {
    everywhere(|| {
        for timeout in [0, 1, 500, 999, 1900].map(Duration::from_micros) {
            let start = Instant::now();
            assert_eq!(kind(Channel::<()>::new(1).pop_timeout(timeout)), ErrorKind::TimedOut);
            assert_eq!(kind(co::wait_timeout(pending::<()>(), timeout)), ErrorKind::TimedOut);
            co::sleep(timeout).unwrap();
            assert!(start.elapsed() >= 3 * timeout);
        }
    });
}

#[test]
fn the_longest_durations_wait() {
    everywhere(|| {
        for duration in [Duration::MAX, Duration::from_secs(u64::MAX / 4), Duration::from_secs(20 * 365 * 86_400)] {
            assert_eq!(kind(co::timeout(ms(2), || co::sleep(duration))), ErrorKind::TimedOut);
            assert_eq!(co::wait_timeout(async { tokio::time::sleep(ms(2)).await }, duration), Ok(()));
        }
    });
}

#[test]
fn a_future_is_polled_before_a_timeout_is_reported() {
    everywhere(|| {
        assert_eq!(co::wait_timeout(async { 1 }, Duration::ZERO), Ok(1));
        let mut polled = false;
        let never_wakes =
            poll_fn(|_| if std::mem::replace(&mut polled, true) { Poll::Ready(2) } else { Poll::Pending });
        assert_eq!(co::wait_timeout(never_wakes, ms(1)), Ok(2));
    });
}

#[test]
fn coroutines_that_end_right_after_tiny_sleeps_are_safe() {
    run(|| {
        for _ in 0..44 {
            assert_eq!(co::map(0..1000, |_| co::sleep(Duration::from_micros(1))), Ok(vec![Ok(()); 1000]));
        }
    });
}

#[test]
fn blocking_leaves_the_worker_free() {
    run(|| {
        let (open, gate) = std::sync::mpsc::channel();
        let blocked = go(move || co::blocking(move || gate.recv().unwrap()));
        co::sleep(ms(1)).unwrap();
        open.send(7).unwrap();
        assert_eq!(blocked.join(), Ok(Ok(7)));
    });
    everywhere(|| {
        assert_eq!(co::blocking(|| co::sleep(ms(1))), Ok(Ok(())));
        assert_eq!(kind(co::blocking(|| std::panic::resume_unwind(Box::new(())))), ErrorKind::Panicked);
    });
}

#[test]
fn busy_waiters_starve_neither_timers_nor_other_threads() {
    let spins: [fn() -> co::Result<()>; 3] =
        [|| co::wait(consume_budget()), || co::sleep(Duration::ZERO), || co::wait(tokio::task::yield_now())];
    for spin in spins {
        run(|| {
            let spinner = go(move || while spin().is_ok() {});
            co::sleep(ms(2)).unwrap();
            assert_eq!(co::blocking(|| thread::sleep(ms(1))), Ok(()));
            co::cancel_unwind(spinner.id());
            while co::cancel(spinner.id()) {
                co::sleep(ms(1)).unwrap();
            }
        });
    }
    let always_ready = async {
        loop {
            consume_budget().await;
        }
    };
    assert_eq!(kind(run(|| co::wait_timeout(always_ready, ms(2)))), ErrorKind::TimedOut);
}

#[test]
fn many_coroutines_woken_at_once_are_polled_a_few_times_each() {
    let polls = run(|| {
        let (open, gate) = tokio::sync::watch::channel(false);
        let waiters = Vec::from_iter((0..3000).map(|_| {
            let mut gate = gate.clone();
            go(move || {
                let (mut opened, mut polls) = (std::pin::pin!(gate.changed()), 0);
                co::wait(poll_fn(|cx| (polls += 1, opened.as_mut().poll(cx)).1)).unwrap().unwrap();
                polls
            })
        }));
        open.send(true).unwrap();
        waiters.into_iter().map(|waiter| waiter.join().unwrap()).max()
    });
    assert!(polls <= Some(4), "{polls:?}");
}

#[test]
fn a_timeout_is_not_moved_by_that_of_an_earlier_wait() {
    everywhere(|| {
        for earlier in [ms(5), Duration::from_secs(3600)] {
            co::wait_timeout(tokio::task::yield_now(), earlier).unwrap();
            let start = Instant::now();
            assert_eq!(kind(co::wait_timeout(pending::<()>(), ms(30))), ErrorKind::TimedOut);
            assert!(start.elapsed() >= ms(30));

            co::wait_timeout(tokio::task::yield_now(), earlier).unwrap();
            assert_eq!(co::wait(async { tokio::time::sleep(ms(30)).await }), Ok(()));
        }
    });
}

#[test]
fn a_socket_is_served_within_a_few_yields_of_a_coroutine_that_computes() {
    use std::io::{Read, Write};
    let (mut near, mut far) = co::net::UnixStream::pair().unwrap();
    run(|| {
        let reader = go(move || near.read_exact(&mut [0]));
        far.write_all(&[1]).unwrap();
        let yields =
            (0..300).take_while(|_| (std::thread::sleep(ms(2)), co::sleep(ms(0)), !reader.is_finished()).2).count();
        assert!(yields <= 3, "{yields}");
    });
}

#[test]
fn a_reader_whose_socket_is_never_empty_lets_others_run() {
    use std::{io::Write, os::unix::net::UnixStream};
    use tokio::io::AsyncReadExt;
    let (near, mut far) = UnixStream::pair().unwrap();
    near.set_nonblocking(true).and(far.write_all(&[0; 128 << 10])).unwrap();
    let mut near = co::host::AsyncStream::new(near);
    run(|| {
        co::wait(near.read_exact(&mut [0])).unwrap().unwrap();
        let other = go(|| co::sleep(ms(0)));
        let reads =
            (0..30).take_while(|_| co::wait(near.read_exact(&mut [0; 4096])).is_ok() && !other.is_finished()).count();
        assert!(reads <= 5, "{reads}");
    });
}
