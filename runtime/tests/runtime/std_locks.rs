//! The locks of `std` in coroutines. These tests also pin what the runtime assumes of how `std` waits.

use crate::support::*;
use may_swoole_runtime::{self as co, Channel, ErrorKind};
use std::{
    cell::RefCell,
    sync::{
        Arc, Barrier, Condvar, LazyLock, Mutex, OnceLock, RwLock,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::Instant,
};

#[test]
fn first_users_of_a_lazy_value_wait_for_its_initializer() {
    static LAZY: LazyLock<u8> = LazyLock::new(|| (co::sleep(ms(20)), 7).1);
    let once = OnceLock::new();
    let values = run(|| co::map(0..3, |index| (*LAZY, *once.get_or_init(|| (co::sleep(ms(20)), index + 1).1))));
    assert_eq!(values.unwrap(), [(7, 1); 3]);
}

#[test]
fn a_mutex_that_is_held_across_a_wait_is_taken_in_turn() {
    let order = Mutex::new(Vec::new());
    let hold = |index| {
        let mut order = order.lock().unwrap();
        co::sleep(ms(1)).unwrap();
        order.push(index);
    };
    run(|| co::map(0..50, hold)).unwrap();
    assert_eq!(order.into_inner().unwrap(), Vec::from_iter(0..50));
}

#[test]
fn readers_and_writers_wait_for_each_other() {
    let lock = RwLock::new(0);
    // With a writer inside and both kinds waiting, the lock has the value on which `thread::park` waits.
    let visit = |index: usize| {
        if index % 4 < 2 {
            let mut value = lock.write().unwrap();
            let before = *value;
            co::sleep(ms(2)).unwrap();
            *value = before + 1;
        } else {
            let value = lock.read().unwrap();
            let before = *value;
            co::sleep(ms(1)).unwrap();
            assert_eq!(*value, before);
        }
    };
    thread::scope(|threads| (0..2).for_each(|_| _ = threads.spawn(|| run(|| co::map(0..20, visit)).unwrap())));
    assert_eq!(lock.into_inner().unwrap(), 20);
}

#[test]
fn a_condvar_wakes_coroutines_and_times_out() {
    let (turn, changed, barrier) = (Mutex::new(0), Condvar::new(), Barrier::new(8));
    let take_turn = |index| {
        barrier.wait();
        *changed.wait_while(turn.lock().unwrap(), |turn| *turn != index).unwrap() += 1;
        changed.notify_all();
    };
    run(|| {
        co::map((0..8).rev(), take_turn).unwrap();
        let (started, other) = (Instant::now(), go(|| co::sleep(ms(1))));
        let (turn, wait) = changed.wait_timeout(turn.lock().unwrap(), ms(300)).unwrap();
        assert!(*turn == 8 && wait.timed_out() && other.is_finished());
        assert!((ms(300)..ms(3000)).contains(&started.elapsed()));
    });
}

#[test]
fn a_lock_that_a_thread_holds_leaves_the_worker_running() {
    let (lock, release) = (Mutex::new(1), Channel::new(1));
    thread::scope(|threads| {
        let _held = lock.lock().unwrap();
        threads.spawn(|| {
            run(|| {
                co::batch::<i32>(
                    [&|| *lock.lock().unwrap(), &|| release.push(()).map_or(0, |()| 2)] as [&(dyn Fn() -> _ + Sync); 2]
                )
            })
        });
        assert_eq!(release.pop_timeout(LONG), Ok(()));
    });
}

#[test]
fn a_cancel_during_a_lock_wait_meets_the_next_wait() {
    let lock = Arc::new(Mutex::new(()));
    run(|| {
        let (held, shared) = (lock.lock().unwrap(), lock.clone());
        let waiter = go(move || co::timeout(ms(1), || drop(shared.lock())).map(|()| co::sleep(LONG)));
        assert!(co::cancel(waiter.id()));
        co::sleep(ms(10)).unwrap();
        assert!(!waiter.is_finished());
        drop(held);
        assert_eq!(kind(waiter.join().unwrap().unwrap()), ErrorKind::Canceled);
    });
}

#[test]
fn workers_and_threads_count_exactly_and_brief_contention_is_no_switch() {
    const ROUNDS: usize = 1_000_000;
    thread_local!(static BORROWED: RefCell<()> = const { RefCell::new(()) });
    let count = Mutex::new(0);
    let add = |rounds| (0..rounds).for_each(|_| BORROWED.with_borrow_mut(|()| *count.lock().unwrap() += 1));
    thread::scope(|threads| {
        for _ in 0..2 {
            threads.spawn(|| hooked(|| co::parallel(4, || add(ROUNDS / 4))).unwrap());
            threads.spawn(|| add(ROUNDS));
        }
    });
    assert_eq!(count.into_inner().unwrap(), 4 * ROUNDS);
}

#[test]
fn workers_that_suspend_inside_a_lock_and_threads_count_exactly() {
    let count = Mutex::new(0);
    let add = || {
        for _ in 0..500 {
            let mut count = count.lock().unwrap();
            let before = *count;
            co::sleep(ms(0)).unwrap();
            *count = before + 1;
        }
    };
    thread::scope(|threads| {
        for _ in 0..2 {
            threads.spawn(|| run(|| co::parallel(8, add)).unwrap());
            threads.spawn(add);
        }
    });
    assert_eq!(count.into_inner().unwrap(), 2 * 9 * 500);
}

#[test]
fn waits_that_keep_a_record_for_each_thread_keep_the_thread() {
    thread_local!(static LATCH: (Mutex<()>, Condvar) = const { (Mutex::new(()), Condvar::new()) });
    let waits: [fn(); 6] = [
        || LATCH.with(|(lock, changed)| drop(changed.wait_timeout(lock.lock().unwrap(), ms(30)))),
        || thread::park_timeout(ms(30)),
        || assert!(mpsc::channel::<()>().1.recv_timeout(ms(30)).is_err()),
        || thread::spawn(|| thread::sleep(ms(30))).join().unwrap(),
        || assert!(parking_lot::Condvar::new().wait_for(&mut parking_lot::Mutex::new(()).lock(), ms(30)).timed_out()),
        || {
            assert_eq!(
                std::process::Command::new("sh").args(["-c", "sleep 0.03; echo hi"]).output().unwrap().stdout,
                b"hi\n"
            )
        },
    ];
    for wait in waits {
        let has_run = Arc::new(AtomicBool::new(false));
        hooked(|| {
            let other = has_run.clone();
            go(move || co::sleep(ms(0)).map(|()| other.store(true, SeqCst))).detach();
            let started = Instant::now();
            wait();
            assert!(started.elapsed() >= ms(30) && !has_run.load(SeqCst));
        });
    }
}

#[test]
fn a_deadlock_that_unwinding_can_end_is_an_error() {
    let output = in_own_process(|| {
        let lock = Arc::new(Mutex::new(()));
        let deadlock = co::run(|| {
            let (_held, shared) = (lock.lock(), lock.clone());
            go(move || drop(shared.lock())).join()
        });
        println!("{}", deadlock.unwrap_err());
    });
    let report = output.succeeded().stdout;
    assert!(
        report.contains(&format!("coroutine 2, started at {}:", file!()))
            && report.contains("waits in a std::sync lock"),
        "{report}"
    );
}

fn lock_crosswise() {
    static LOCKS: [Mutex<()>; 2] = [const { Mutex::new(()) }; 2];
    for first in 0..2 {
        go(move || drop((LOCKS[first].lock(), co::sleep(ms(1)), LOCKS[1 - first].lock()))).detach();
    }
}

#[test]
fn a_deadlock_of_locks_alone_is_reported_and_ends_the_process() {
    let output = in_own_process(|| run(lock_crosswise));
    assert_eq!(output.signal, Some(libc::SIGABRT));
    assert_eq!(output.stderr.matches(&format!("started at {}:", file!())).count(), 2, "{}", output.stderr);
}

#[test]
fn a_deadlock_of_locks_on_a_busy_worker_is_reported() {
    let output = in_own_process(|| {
        run(|| {
            lock_crosswise();
            co::sleep(ms(100)).and_then(|()| co::sleep(ms(5100))).unwrap();
            std::process::exit(0);
        })
    });
    let warnings = output.succeeded().stderr;
    assert!(warnings.contains("possible deadlock: coroutine") && warnings.contains(file!()), "{warnings}");
}
