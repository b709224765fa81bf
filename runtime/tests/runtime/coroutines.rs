use crate::support::*;
use may_swoole_runtime::{self as co, Channel, ErrorKind, host};
use std::{collections::HashSet, sync::mpsc, thread, time::Duration};

#[test]
fn run_borrows_returns_and_can_be_repeated() {
    let mut calls = 0;
    let first = run(|| (calls += 1, co::id().unwrap()).1);
    let second = run(|| (calls += 1, co::id().unwrap()).1);
    assert_eq!((calls, second.get()), (2, first.get() + 1));
}

#[test]
fn join_returns_the_value_from_any_thread() {
    run(|| {
        assert_eq!(go(|| "at once").join(), Ok("at once"));
        let waiting = go(|| co::yield_().map(|()| "later"));
        let id = waiting.id();
        assert!(!waiting.is_finished());
        let joiner = thread::spawn(|| waiting.join());
        co::blocking(move || co::resume(id)).unwrap().unwrap();
        assert_eq!(co::blocking(|| joiner.join().unwrap()), Ok(Ok(Ok("later"))));
    });
}

#[test]
fn join_allows_several_joiners_but_not_itself() {
    run(|| {
        let target = go(co::yield_).id();
        let joiners = [go(move || co::join([target])), go(move || co::join([target]))];
        assert_eq!(kind(co::join([co::id().unwrap()])), ErrorKind::Misuse);
        assert_eq!(co::join([]), Ok(()));
        co::resume(target).unwrap();
        assert_eq!(joiners.map(|joiner| joiner.join()), [Ok(Ok(())), Ok(Ok(()))]);
    });
}

#[test]
fn resume_refuses_a_coroutine_that_has_not_yielded() {
    run(|| {
        let sleeper = go(|| co::sleep(LONG)).id();
        assert_eq!(kind(co::resume(sleeper)), ErrorKind::Misuse);
        co::cancel(sleeper);
        assert_eq!(kind(co::resume(sleeper)), ErrorKind::Misuse);
    });
}

#[test]
fn list_and_stats_count_live_coroutines() {
    run(|| {
        let root = co::id().unwrap();
        let child = go(co::yield_).id();
        host::background(|| {});
        let ended = go(|| {}).id();
        assert_eq!(co::list(), [root, child]);
        assert_eq!((co::parent_id_of(child), co::parent_id_of(ended)), (Some(root), None));
        let stats = co::stats();
        assert_eq!((stats.coroutine_num, stats.coroutine_peak_num, stats.coroutine_last_cid), (2, 3, Some(ended)));
        assert!(co::process_stats().coroutine_num >= 2);
        // The root has the thread here, and the child does not.
        assert!(thread::spawn(move || co::exists(root) && co::exists(child) && !co::exists(ended)).join().unwrap());
        co::resume(child).unwrap();
    });
    assert_eq!((co::list(), co::stats().coroutine_num), (vec![], 0));
}

#[test]
fn teardown_is_locals_then_defers_then_context() {
    struct Noisy(Log, &'static str);
    impl Drop for Noisy {
        fn drop(&mut self) {
            self.0.add(self.1);
        }
    }
    let log = Log::default();
    run(|| {
        let _local = Noisy(log.clone(), "local");
        co::context().unwrap().insert(Noisy(log.clone(), "context"));
        let (older, newer) = (log.clone(), log.clone());
        co::defer(move || older.add("older"));
        co::defer(move || {
            newer.add(format!("defer sees {}", co::context().unwrap().get::<Noisy>().unwrap().1));
            co::defer(move || newer.add("nested"));
        });
    });
    assert_eq!(log.text(), "local, defer sees context, nested, older, context");
}

#[test]
fn a_reused_stack_inherits_nothing() {
    run(|| {
        let first = go(|| {
            co::context().unwrap().insert(7_u8);
            co::timeout(LONG, || co::sleep(LONG))
        });
        co::cancel(first.id());
        let second = go(|| (co::context().unwrap().get::<u8>(), co::is_canceled(), co::sleep(ms(1))));
        assert!(!co::cancel(first.id()));
        assert_eq!(second.join(), Ok((None, false, Ok(()))));
    });
}

#[test]
fn each_of_a_thousand_coroutines_keeps_its_own_context() {
    may::coroutine_local!(static LOCAL: std::cell::Cell<usize> = Default::default());
    let kept = run(|| {
        co::map(0..1000_usize, |number| {
            co::context().unwrap().insert(number);
            LOCAL.with(|local| local.set(number));
            (0..10).all(|_| {
                co::sleep(Duration::ZERO).unwrap();
                co::context().unwrap().get() == Some(number.into()) && LOCAL.with(|local| local.get()) == number
            })
        })
    });
    assert_eq!(kept, Ok(vec![true; 1000]));
}

#[test]
fn children_nest_deeply() {
    fn nest(depth: usize) -> usize {
        if depth == 0 { co::stats().coroutine_num } else { go(move || nest(depth - 1)).join().unwrap() }
    }
    assert_eq!(run(|| nest(3000)), 3001);
}

#[test]
fn no_coroutine_changes_thread_in_a_million_mixed_waits() {
    const WORKERS: usize = 4;
    const COROUTINES: usize = 250;
    const WAITS: usize = 1000;
    let (tokens, lock) = (Channel::new(16), co::Lock::new(()));
    let worker = || {
        let home = thread::current().id();
        let body = |seed| {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            for _ in 0..WAITS {
                let short = Duration::from_micros(random.u64(..200));
                match random.u8(..200) {
                    0 => co::blocking(|| {}).unwrap(),
                    1..10 => drop(lock.lock().unwrap()),
                    10..50 => drop(tokens.push_timeout((), short)),
                    50..90 => drop(tokens.pop_timeout(short)),
                    90..130 => co::wait(tokio::task::yield_now()).unwrap(),
                    _ => co::sleep(short).unwrap(),
                }
                assert_eq!(thread::current().id(), home);
            }
            co::id().unwrap()
        };
        run(|| co::map(0..COROUTINES, body)).unwrap()
    };
    let ids: HashSet<_> = thread::scope(|threads| {
        [(); WORKERS].map(|()| threads.spawn(worker)).into_iter().flat_map(|ids| ids.join().unwrap()).collect()
    });
    assert_eq!(ids.len(), WORKERS * COROUTINES);
}

#[test]
fn hosts_start_roots_from_tasks_and_run_drops_its_tasks() {
    let (alive, dropped) = mpsc::channel::<()>();
    run(|| {
        let (seen, here) = (Channel::new(1), host::loop_id());
        let report = seen.clone();
        host::spawn_task(async move {
            let _alive = alive;
            host::go_root(move || drop(report.push((co::parent_id(), host::loop_id(), co::sleep(ms(1)))))).unwrap();
            std::future::pending().await
        });
        assert_eq!(seen.pop(), Ok((None, here, Ok(()))));
    });
    assert_eq!(dropped.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}

#[test]
fn hosts_see_whom_a_coroutine_waits_for_without_limit() {
    run(|| {
        let target = go(co::yield_).id();
        let unlimited = go(move || co::join([target])).id();
        let timed = go(move || co::join_timeout([target], LONG)).id();
        let limited = go(move || co::timeout(LONG, || co::join([target]))).id();
        let batch = go(|| co::parallel(2, || co::yield_().unwrap())).id();
        assert_eq!([unlimited, timed, limited].map(host::joined_by), [vec![target], vec![], vec![]]);
        let tasks = host::joined_by(batch);
        co::resume(tasks[1]).unwrap();
        assert_eq!(host::joined_by(batch), [tasks[0]]);
        co::resume(tasks[0]).unwrap();
        co::resume(target).unwrap();
    });
}
