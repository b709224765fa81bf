use crate::support::*;
use may_swoole_runtime::{self as co, Channel, ErrorKind};
use std::{future::pending, sync::Arc, thread, time::Duration};

#[test]
fn cancel_fails_every_kind_of_wait() {
    let waits: [fn() -> co::Result<()>; 8] = [
        || co::sleep(Duration::MAX),
        co::yield_,
        || co::wait(pending()),
        || Channel::new(1).pop(),
        || co::WaitGroup::new(1).wait(),
        || co::Barrier::new().clone().wait(),
        || co::join(co::parent_id()),
        || co::blocking(|| thread::sleep(LONG)),
    ];
    run(|| {
        for wait in waits {
            let waiter = go(wait);
            assert!(co::cancel(waiter.id()) && waiter.is_finished());
            assert_eq!(kind(waiter.join().unwrap()), ErrorKind::Canceled);
        }
    });
}

#[test]
fn cancel_from_another_thread_drops_the_future() {
    run(|| {
        let held = Arc::new(());
        let moved = held.clone();
        let waiter = go(|| co::wait(async move { (pending::<()>().await, moved).0 }));
        let id = waiter.id();
        assert!(thread::spawn(move || co::cancel(id)).join().unwrap());
        assert_eq!((kind(waiter.join().unwrap()), Arc::strong_count(&held)), (ErrorKind::Canceled, 1));
    });
}

#[test]
fn a_cancel_that_loses_to_a_hand_off_fails_the_next_wait() {
    run(|| {
        let channel = Channel::new(1);
        let consumer = channel.clone();
        let consumer = go(move || (consumer.pop(), kind(co::sleep(LONG))));
        thread::spawn(move || channel.push(1).unwrap()).join().unwrap();
        assert!(co::cancel(consumer.id()));
        assert_eq!(consumer.join(), Ok((Ok(1), ErrorKind::Canceled)));
    });
}

#[test]
fn an_unwound_coroutine_can_wait_in_its_defers() {
    let log = Log::default();
    run(|| {
        let log = log.clone();
        let child = go(|| {
            co::defer(move || log.add(format!("{:?}", co::sleep(ms(1)))));
            co::sleep(LONG)
        });
        co::cancel_unwind(child.id());
        assert_eq!(kind(child.join()), ErrorKind::Canceled);
    });
    assert_eq!(log.text(), "Ok(())");
}

#[test]
fn timeout_fails_the_waits_inside_it_everywhere() {
    fn check() {
        let mut seen = Vec::new();
        let timed = co::timeout(ms(5), || seen.extend([kind(co::sleep(LONG)), kind(Channel::<()>::new(1).pop())]));
        assert_eq!((kind(timed), seen), (ErrorKind::TimedOut, vec![ErrorKind::TimedOut; 2]));
        assert_eq!(co::sleep(ms(1)), Ok(()));
        assert_eq!(co::timeout(Duration::ZERO, || "no wait"), Ok("no wait"));
        assert_eq!(co::timeout(Duration::MAX, || co::sleep(ms(1))), Ok(Ok(())));
    }
    run(check);
    check();
    in_may(check);
}

#[test]
fn the_earliest_of_nested_timeouts_holds() {
    run(|| {
        let inner_first = co::timeout(LONG, || (kind(co::timeout(ms(1), || co::sleep(LONG))), co::sleep(ms(1))));
        assert_eq!(inner_first, Ok((ErrorKind::TimedOut, Ok(()))));
        assert_eq!(kind(co::timeout(ms(1), || co::timeout(LONG, || co::sleep(LONG)))), ErrorKind::TimedOut);
        let own_first = co::timeout(LONG, || kind(co::wait_timeout(pending::<()>(), ms(1))));
        assert_eq!(own_first, Ok(ErrorKind::TimedOut));
    });
}
