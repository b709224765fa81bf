use crate::support::*;
use may_swoole_runtime::{self as co, Channel, ErrorKind};
use std::{
    pin::pin,
    sync::Mutex,
    task::{Context, Poll, Waker},
    thread,
    time::Duration,
};

#[test]
fn try_forms_never_wait_and_return_the_item() {
    let channel = Channel::new(1);
    assert_eq!(channel.try_pop(), None);
    channel.try_push("a").unwrap();
    let full = channel.try_push("b").unwrap_err();
    assert_eq!((full.kind(), full.item), (ErrorKind::Full, "b"));
    channel.close();
    assert_eq!(kind(channel.try_push("c")), ErrorKind::Closed);
    assert_eq!((channel.try_pop(), channel.try_pop()), (Some("a"), None));
}

#[test]
fn producers_are_served_oldest_first_and_close_returns_their_items() {
    let log = Log::default();
    run(|| {
        let channel = Channel::new(1);
        for item in 0..5 {
            let (channel, log) = (channel.clone(), log.clone());
            let _ = go(move || {
                channel.push(item).map_err(|failed| log.add(format!("{} {:?}", failed.item, failed.kind())))
            });
        }
        assert_eq!((channel.stats().producer_num, channel.stats().queue_num), (4, 1));
        assert_eq!([channel.pop(), channel.pop()], [Ok(0), Ok(1)]);
        channel.close();
        log.add("closed");
        assert_eq!((channel.pop(), kind(channel.pop())), (Ok(2), ErrorKind::Closed));
    });
    assert_eq!(log.text(), "3 Closed, 4 Closed, closed");
}

#[test]
fn thousands_of_expired_waits_leave_nothing_behind() {
    run(|| {
        let channel = Channel::new(1);
        let waits = co::map(0..5000, |_| kind(channel.pop_timeout(ms(1)))).unwrap();
        assert_eq!(waits, [ErrorKind::TimedOut; 5000]);
        assert_eq!(channel.stats().consumer_num, 0);
        channel.push(1).unwrap();
        assert_eq!(channel.pop(), Ok(1));
    });
}

#[test]
fn a_dropped_async_pop_passes_its_item_to_the_next_waiter() {
    let (channel, cx) = (Channel::new(1), &mut Context::from_waker(Waker::noop()));
    let mut first = Box::pin(channel.pop_async());
    let mut second = pin!(channel.pop_async());
    assert!(first.as_mut().poll(cx).is_pending() && second.as_mut().poll(cx).is_pending());
    channel.try_push(1).unwrap();
    assert_eq!(channel.try_pop(), None, "a newcomer cannot overtake");
    drop(first);
    assert_eq!(second.poll(cx), Poll::Ready(Ok(1)));
}

#[test]
fn a_push_does_not_run_an_async_consumer_inline() {
    run(|| {
        let channel = Channel::new(1);
        let consumer = channel.clone();
        let consumer = go(move || co::wait(consumer.pop_async()));
        channel.push(1).unwrap();
        assert!(!consumer.is_finished());
        assert_eq!(consumer.join(), Ok(Ok(Ok(1))));
    });
}

#[test]
fn order_holds_from_a_thread_through_a_worker_to_a_may_coroutine() {
    let (input, output) = (Channel::new(2), Channel::new(2));
    thread::scope(|threads| {
        threads.spawn(|| ((0..2000).for_each(|item| input.push(item).unwrap()), input.close()));
        threads.spawn(|| {
            run(|| std::iter::from_fn(|| input.pop().ok()).for_each(|item| output.push(item).unwrap()));
            output.close()
        });
        let output = output.clone();
        let items: Vec<_> = in_may(move || std::iter::from_fn(|| output.pop().ok()).collect());
        assert_eq!(items, Vec::from_iter(0..2000));
    });
}

#[test]
fn cancels_and_timeouts_that_race_hand_offs_lose_and_double_nothing() {
    const ITEMS: u64 = 4000;
    const PRODUCERS: u64 = 4;
    let (channel, received, targets) = (Channel::new(1), Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let short = |random: &mut fastrand::Rng| Duration::from_micros(random.u64(..100));
    let produce = |producer: u64| {
        targets.lock().unwrap().extend(co::id().map(|id| (id, false)));
        let mut random = fastrand::Rng::with_seed(producer);
        for mut item in producer * ITEMS..(producer + 1) * ITEMS {
            while let Err(failed) = channel.push_timeout(item, short(&mut random)) {
                item = failed.item;
            }
        }
    };
    let consume = |seed: u64| {
        targets.lock().unwrap().extend(co::id().map(|id| (id, true)));
        let mut random = fastrand::Rng::with_seed(seed);
        loop {
            let popped = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| match random.u8(..3) {
                0 => channel.pop(),
                1 => channel.pop_timeout(short(&mut random)),
                _ => co::wait_timeout(channel.pop_async(), short(&mut random)).flatten(),
            }));
            match popped {
                Ok(Ok(item)) => received.lock().unwrap().push(item),
                Ok(Err(error)) if error.kind() == ErrorKind::Closed => return,
                _ => {}
            }
        }
    };
    thread::scope(|threads| {
        threads.spawn(|| run(|| co::map(0..3, consume)).unwrap());
        threads.spawn(|| consume(9));
        let producers = [
            threads.spawn(|| run(|| drop(co::map(0..PRODUCERS - 1, produce).unwrap()))),
            threads.spawn(|| produce(PRODUCERS - 1)),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        while !producers.iter().all(|producer| producer.is_finished()) {
            let target = random.choice(targets.lock().unwrap().clone());
            target.map(
                |(id, may_unwind)| if may_unwind && random.bool() { co::cancel_unwind(id) } else { co::cancel(id) },
            );
            thread::sleep(Duration::from_micros(20));
        }
        channel.close();
    });
    let mut received = received.into_inner().unwrap();
    received.sort_unstable();
    assert!(received.into_iter().eq(0..PRODUCERS * ITEMS));
}
