use crate::support::*;
use may_swoole_runtime::{self as co, Channel, ErrorKind, Timer};
use std::{thread, time::Duration};

#[test]
fn slow_ticks_overlap_and_outlive_a_clear() {
    run(|| {
        let gate = Channel::<()>::new(1);
        let shared = gate.clone();
        let timer = Timer::tick(ms(1), move |_| drop(shared.pop())).unwrap();
        until(|| gate.stats().consumer_num >= 3);
        let info = Timer::info(timer).unwrap();
        assert_eq!((info.exec_count as usize, info.interval), (gate.stats().consumer_num, Some(ms(1))));
        assert!(Timer::clear(timer) && Timer::info(timer).is_none());
        assert_eq!(co::list().len(), info.exec_count as usize + 1);
        gate.close();
    });
}

#[test]
fn a_tick_can_clear_itself() {
    let log = Log::default();
    let shared = log.clone();
    run(|| Timer::tick(ms(1), move |id| shared.add(format!("{id} {}", Timer::clear(id))))).unwrap();
    assert_eq!(log.text(), "1 true");
}

#[test]
fn missed_ticks_are_dropped() {
    run(|| {
        let timer = Timer::tick(ms(1), |_| {}).unwrap();
        thread::sleep(ms(50));
        co::sleep(Duration::ZERO).unwrap();
        assert_eq!(Timer::info(timer).unwrap().exec_count, 1);
        Timer::clear(timer);
    });
}

#[test]
fn clear_all_leaves_sleepers_alone() {
    run(|| {
        let timers = [Timer::after(Duration::MAX, || {}).unwrap(), Timer::tick(LONG, |_| {}).unwrap()];
        let sleeper = go(|| co::sleep(ms(2)));
        assert_eq!(Timer::list(), timers);
        Timer::clear_all();
        assert_eq!((Timer::list(), sleeper.join()), (vec![], Ok(Ok(()))));
    });
}

#[test]
fn a_clear_from_another_thread_lets_run_end() {
    let clearer = run(|| {
        let timer = Timer::after(Duration::MAX, || {}).unwrap();
        thread::spawn(move || Timer::clear(timer))
    });
    assert!(clearer.join().unwrap());
}

#[test]
fn timers_need_a_worker_and_ticks_an_interval() {
    assert_eq!(kind(Timer::after(ms(1), || {})), ErrorKind::Misuse);
    assert_eq!(kind(run(|| Timer::tick(Duration::ZERO, |_| {}))), ErrorKind::Misuse);
}

#[test]
fn the_id_of_a_cleared_timer_never_names_a_later_one() {
    run(|| {
        let set = || Timer::after(Duration::from_secs(3600), || ()).unwrap();
        let (cleared, kept) = (set(), set());
        assert!(Timer::clear(cleared));
        let later = set();
        assert!(!Timer::clear(cleared) && Timer::info(cleared).is_none());
        assert_eq!(Timer::list(), [kept, later]);
        Timer::clear_all();
    });
}
