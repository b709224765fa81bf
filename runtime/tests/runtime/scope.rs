use crate::support::*;
use may_swoole_runtime::{self as co, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

#[test]
fn children_borrow_and_start_siblings() {
    let (mut first, mut second) = (0, 0);
    let name = String::from("borrowed");
    let length = run(|| {
        co::scope(|scope| {
            let (first, second) = (&mut first, &mut second);
            let parent = move || {
                co::sleep(ms(1)).unwrap();
                *first = 1;
                let _ = scope.go(move || (co::sleep(ms(1)), *second = 2)).unwrap();
            };
            scope.go(parent).unwrap().detach();
            scope.go(|| &name[..6]).unwrap().join().unwrap().len()
        })
    });
    assert_eq!((length, first, second), (Ok(6), 1, 2));
}

#[test]
fn a_panic_is_reported_by_the_join_or_else_by_the_scope() {
    let fail = || -> () { resume_unwind(Box::new("boom")) };
    run(|| {
        assert_eq!(co::scope(|scope| kind(scope.go(fail).unwrap().join())), Ok(ErrorKind::Panicked));
        let unjoined = co::scope(|scope| {
            scope.go(fail).unwrap().detach();
            (0..100).for_each(|_| drop(scope.go(|| {})));
        });
        assert_eq!(unjoined.unwrap_err().to_string(), "panicked: boom");
    });
}

#[test]
fn an_interrupted_scope_cancels_its_children_and_outlasts_them() {
    fn slow_to_stop(log: &Log) {
        let _ = catch_unwind(|| co::sleep(LONG));
        co::sleep(ms(2)).unwrap();
        log.add("child");
    }
    fn parent(log: &Log, then: fn()) -> co::Result<()> {
        co::scope(|scope| (scope.go(|| slow_to_stop(log)).unwrap(), then()).1)
    }
    let log = Log::default();
    run(|| {
        log.add(format!("{:?}", kind(co::timeout(ms(1), || parent(&log, || {})))));
        log.add(catch_unwind(AssertUnwindSafe(|| parent(&log, || resume_unwind(Box::new(()))))).is_err());
        for cancel in [co::cancel, co::cancel_unwind] {
            let shared = log.clone();
            let parent = go(move || parent(&shared, || {}));
            cancel(parent.id());
            log.add(format!("{:?}", kind(parent.join().flatten())));
        }
    });
    assert_eq!(log.text(), "child, TimedOut, child, true, child, Canceled, child, Canceled");
}

#[test]
fn batch_runs_tasks_together_and_keeps_input_order() {
    run(|| {
        let channel = co::Channel::new(1);
        let tasks: [Box<dyn FnOnce() -> u8 + Send>; 2] =
            [Box::new(|| channel.pop().unwrap()), Box::new(|| channel.push(1).map_or(0, |()| 2))];
        assert_eq!(co::batch(tasks), Ok(vec![1, 2]));
        assert_eq!(co::map([3, 1, 2], |n| (co::sleep(ms(n)), n * 10).1), Ok(vec![30, 10, 20]));
        assert_eq!(co::map(0..0, |n| n), Ok(vec![]));
        assert_eq!(
            kind(co::map(0..3, |n| if n == 1 {
                resume_unwind(Box::new(()))
            })),
            ErrorKind::Panicked
        );
    });
}

#[test]
fn a_batch_returns_before_the_last_task_s_defers() {
    let log = Log::default();
    run(|| {
        let task = || {
            let log = log.clone();
            co::defer(move || log.add("defer"));
            co::sleep(ms(1)).unwrap();
        };
        co::parallel(2, task).unwrap();
        log.add("returned");
    });
    assert_eq!(log.text(), "defer, returned, defer");
}

#[test]
fn scopes_need_a_coroutine_that_can_wait() {
    assert_eq!(kind(co::scope(|_| {})), ErrorKind::Misuse);
    assert_eq!(run(|| co::wait(async { kind(co::parallel(1, || {})) })), Ok(ErrorKind::Misuse));
}
