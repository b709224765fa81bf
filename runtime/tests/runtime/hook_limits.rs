//! Cancels and time limits in hooked calls, and the places where no hook may switch.

use crate::{
    hooks::{listener, tcp_pair},
    support::*,
};
use may_swoole_runtime::{self as co, ErrorKind};
use std::{
    io::{self, Read, Write},
    net::TcpStream,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::Instant,
};

/// Calls that never end by themselves.
const ENDLESS: [fn() -> io::Result<()>; 4] = [
    || tcp_pair().0.read_exact(&mut [0]),
    || tcp_pair().0.write_all(&vec![0; 64 << 20]),
    || listener().accept().map(drop),
    || {
        let (mut a, mut b) = tcp_pair();
        loop {
            a.write_all(&[0]).and_then(|()| b.read_exact(&mut [0]))?;
        }
    },
];

#[test]
fn a_time_limit_is_an_io_error() {
    for call in ENDLESS {
        let (started, mut error) = (Instant::now(), None);
        assert_eq!(kind(hooked(|| co::timeout(ms(200), || error = call().err()))), ErrorKind::TimedOut);
        assert_eq!(error.unwrap().kind(), io::ErrorKind::TimedOut);
        assert!((ms(200)..ms(2000)).contains(&started.elapsed()));
    }
}

#[test]
fn a_cancel_is_an_io_error_and_unwinding_starts_outside_libc() {
    for call in ENDLESS {
        hooked(|| {
            let failing = go(move || (call().unwrap_err().raw_os_error(), co::sleep(ms(1))));
            co::cancel(failing.id());
            assert_eq!(failing.join(), Ok((Some(libc::ECANCELED), Ok(()))));

            let log = Log::default();
            let childs_log = log.clone();
            let unwinding = go(move || (childs_log.add(call().is_err()), co::sleep(LONG)));
            co::cancel_unwind(unwinding.id());
            assert_eq!((kind(unwinding.join()), log.text().as_str()), (ErrorKind::Canceled, "true"));
        });
    }
}

#[test]
fn a_sleep_ends_early_once_and_the_next_wait_fails() {
    let sleep_twice = || {
        thread::sleep(std::time::Duration::MAX);
        let started = Instant::now();
        thread::sleep(ms(5));
        assert!(started.elapsed() >= ms(5));
        kind(co::sleep(LONG))
    };
    let started = Instant::now();
    hooked(|| {
        let sleeper = go(sleep_twice);
        co::cancel(sleeper.id());
        assert_eq!(sleeper.join(), Ok(ErrorKind::Canceled));
        assert_eq!(kind(co::timeout(ms(1), sleep_twice)), ErrorKind::TimedOut);
    });
    assert!(started.elapsed() < LONG);
}

#[test]
fn a_loop_that_ignores_errors_lets_others_run() {
    for unwinds in [false, true] {
        let (listener, is_over) = (listener(), AtomicBool::new(false));
        let accept = || while listener.accept().is_err() && !is_over.load(SeqCst) {};
        hooked(|| {
            co::scope(|scope| {
                let looping = scope.go(|| co::timeout(if unwinds { LONG } else { ms(1) }, accept)).unwrap();
                assert!(!unwinds || co::cancel_unwind(looping.id()));
                co::sleep(ms(20)).unwrap();
                is_over.store(true, SeqCst);
            })
            .unwrap();
        });
    }
}

#[test]
fn a_lookup_and_a_blocking_call_survive_a_lack_of_descriptors() {
    let output = in_own_process(|| {
        let limit = rustix::process::Rlimit { current: Some(64), maximum: Some(64) };
        rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();
        hooked(|| {
            let _all = Vec::from_iter(std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()));
            assert!(std::net::ToSocketAddrs::to_socket_addrs("localhost:1").is_err());
            assert_eq!(co::blocking(|| 1), Ok(1));
        });
    });
    output.succeeded();
}

#[test]
fn a_reader_and_a_writer_share_a_socket_whose_number_was_used_before() {
    hooked(|| {
        for _ in 0..3 {
            let (near, mut far) = tcp_pair();
            let (mut reading, mut writing): (&TcpStream, &TcpStream) = (&near, &near);
            co::try_scope(|scope| {
                scope.go(|| reading.read_exact(&mut [0]))?;
                scope.go(|| writing.write_all(&vec![0; 16 << 20]))?;
                far.read_exact(&mut vec![0; 16 << 20]).and_then(|()| far.write_all(&[1]))
            })
            .unwrap();
        }
    });
}

#[test]
#[allow(unsafe_code)]
fn nothing_switches_in_async_code_an_unwinding_a_signal_handler_or_a_forked_child() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    extern "C" fn sleep(_: i32) {
        thread::sleep(ms(5));
    }
    let places: [fn(); 4] = [
        || co::wait(async { sleep(0) }).unwrap(),
        || {
            let unwind = || {
                scopeguard::defer!(sleep(0));
                std::panic::resume_unwind(Box::new(()))
            };
            std::panic::catch_unwind(unwind).unwrap_err();
        },
        // SAFETY: the handler only sleeps.
        || unsafe {
            libc::signal(libc::SIGUSR2, sleep as extern "C" fn(i32) as usize);
            libc::raise(libc::SIGUSR2);
        },
        // SAFETY: the child only sleeps and exits.
        || unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                sleep(0);
                libc::_exit(HAS_RUN.load(SeqCst).into());
            }
            libc::waitpid(child, &mut status, 0);
            assert_eq!(status, 0);
        },
    ];
    for place in places {
        hooked(|| {
            HAS_RUN.store(false, SeqCst);
            go(|| co::sleep(ms(0)).map(|()| HAS_RUN.store(true, SeqCst))).detach();
            place();
            assert!(!HAS_RUN.load(SeqCst));
            sleep(0);
            assert!(HAS_RUN.load(SeqCst));
        });
    }
}
