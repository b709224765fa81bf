use crate::support::*;
use may_swoole_runtime::{self as co, Barrier, ErrorKind, Lock, WaitGroup};
use std::{thread, time::Duration};

#[test]
fn a_lock_goes_to_the_oldest_waiter_that_still_wants_it() {
    run(|| {
        let lock = Lock::new(Vec::new());
        let guard = lock.lock().unwrap();
        assert_eq!(kind(lock.lock()), ErrorKind::Misuse);
        let waiters = [1, 2, 3].map(|number| {
            let lock = lock.clone();
            go(move || lock.lock().map(|mut order| order.push(number))).id()
        });
        co::cancel(waiters[1]);
        drop(guard);
        assert!(lock.try_lock().is_none(), "a newcomer cannot overtake");
        assert_eq!(*lock.lock().unwrap(), [1, 3]);
    });
}

#[test]
fn a_lock_times_out_and_survives_a_panic() {
    run(|| {
        let lock = Lock::new(());
        let shared = lock.clone();
        let holder = go(move || (shared.lock().map(|_guard| co::yield_()), ()).1);
        assert_eq!(kind(lock.lock_timeout(ms(1))), ErrorKind::TimedOut);
        co::cancel_unwind(holder.id());
        assert!(lock.try_lock().is_some());
    });
}

#[test]
fn a_lock_excludes_across_workers_and_threads() {
    let lock = Lock::new(0);
    let add = || {
        for _ in 0..200 {
            let mut total = lock.lock().unwrap();
            let seen = *total;
            co::sleep(Duration::ZERO).unwrap();
            *total = seen + 1;
        }
    };
    thread::scope(|threads| {
        threads.spawn(add);
        threads.spawn(|| run(|| co::parallel(4, add)).unwrap());
        run(|| co::parallel(4, add)).unwrap();
    });
    assert_eq!(*lock.lock().unwrap(), 1800);
}

#[test]
fn a_wait_group_is_reusable_and_works_across_threads() {
    let group = WaitGroup::default();
    for _ in 0..2 {
        assert_eq!(group.wait(), Ok(()));
        group.add(3).unwrap();
        thread::scope(|threads| {
            (0..3).for_each(|_| drop(threads.spawn(|| group.done().unwrap())));
            assert_eq!((run(|| group.wait()), group.count()), (Ok(()), 0));
        });
    }
}

#[test]
fn a_barrier_reports_a_timeout() {
    run(|| {
        let barrier = Barrier::new();
        let _holder = barrier.clone();
        assert_eq!(kind(barrier.wait_timeout(ms(1))), ErrorKind::TimedOut);
    });
}

#[test]
fn a_barrier_opens_when_its_holder_lets_go_and_carries_on() {
    run(|| {
        co::defer(|| {});
        let barrier = Barrier::new();
        let held = barrier.clone();
        let holder = go(|| {
            co::defer(|| {});
            co::sleep(ms(1)).unwrap();
            drop(held);
            co::yield_()
        });
        assert_eq!(barrier.wait_timeout(LONG), Ok(()));
        co::resume(holder.id()).unwrap();
    });
}
