//! Every failure reaches a caller or the log.

use crate::support::*;
use may_swoole_runtime::{self as co, Channel, ErrorKind, Timer};
use std::{
    io,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

fn fail<T>(after: u64, text: &str) -> io::Result<T> {
    if after > 0 {
        co::sleep(ms(after))?;
    }
    Err(io::Error::other(text))
}

/// What the process logged, without what stands before each failure's text.
fn logged(output: Output) -> Vec<String> {
    let lines = output.succeeded().stderr;
    let failures = lines.lines().filter(|line| line.contains(" failed"));
    assert!(failures.clone().all(|line| line.contains(file!())), "{lines}");
    failures.map(|line| line.rsplit(": ").next().unwrap().into()).collect()
}

#[test]
fn the_error_of_a_detached_coroutine_or_a_timer_is_logged_once() {
    let output = in_own_process(|| {
        run(|| {
            go(|| fail::<()>(0, "at once")).detach();
            go(|| io::Result::Ok(1)).detach();
            let ended = go(|| fail::<()>(1, "ended before"));
            co::join([ended.id()]).unwrap();
            ended.detach();
            co::join([go(|| fail::<()>(1, "later")).detach()]).unwrap();
            co::scope(|scope| [0, 1].map(|after| scope.go(move || fail::<()>(after, "scoped")).unwrap().detach()))
                .unwrap();
            Timer::after(ms(0), || fail::<()>(0, "after")).unwrap();
            Timer::tick(ms(1), |id| (Timer::clear(id), fail::<()>(0, "tick")).1).unwrap();
        });
    });
    assert_eq!(logged(output), ["at once", "ended before", "later", "scoped", "scoped", "after", "tick"]);
}

#[test]
fn a_fallible_group_returns_one_error_and_logs_the_others() {
    let output = in_own_process(|| {
        let text = |result: io::Result<()>| result.unwrap_err().to_string();
        run(|| {
            let unjoined = co::try_scope(|scope| {
                scope.go(|| fail::<()>(5, "second child"))?;
                scope.go(|| fail::<()>(0, "first child"))?;
                assert_eq!(text(scope.go(|| fail(1, "joined"))?.join()), "joined");
                Ok(())
            });
            assert_eq!(text(unjoined), "first child");
            assert_eq!(
                text(co::try_scope(|scope| scope.go(|| fail::<()>(1, "only child")).and(fail(0, "own")))),
                "own"
            );
            assert_eq!(
                text(co::try_map([1, 0], |after| fail::<()>(after, &format!("item {after}"))).map(drop)),
                "item 0"
            );
        });
    });
    assert_eq!(logged(output), ["second child", "only child", "item 1"]);
}

#[test]
fn the_fallible_forms_give_one_result() {
    let sum: co::Result<u64> = co::try_run(|| {
        let doubled = co::try_map([1, 2], |number| co::sleep(ms(3 - number)).map(|()| number * 2))?;
        assert_eq!(doubled, [2, 4]);
        let scoped = co::try_scope(|scope| scope.go(|| Ok::<_, co::Error>(doubled[1]))?.join())?;
        assert_eq!(kind(co::try_timeout(ms(1), || co::sleep(LONG))), ErrorKind::TimedOut);
        assert_eq!(
            kind(co::try_scope(|scope| scope.go(|| -> co::Result<()> { panic!() }).map(drop))),
            ErrorKind::Panicked
        );
        co::Result::Ok(scoped + go(|| co::try_blocking(|| Ok::<_, co::Error>(10))).try_join()?)
    });
    assert_eq!(sum, Ok(14));
}

#[test]
fn blocking_calls_share_the_processs_threads_and_never_start_after_a_timeout() {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    let output = in_own_process(|| {
        let (gate, all_started) = (Channel::<()>::new(1), Channel::<()>::new(1));
        let call = || {
            let (gate, all_started) = (gate.clone(), all_started.clone());
            // A call from inside another finds no thread free.
            co::blocking(move || (STARTED.fetch_add(1, SeqCst), all_started.pop(), co::blocking(move || gate.pop())).0)
        };
        std::thread::scope(|threads| {
            for _ in 0..2 {
                threads.spawn(|| run(|| co::parallel(256, || drop(call()))));
            }
            until(|| STARTED.load(SeqCst) == 512);
            all_started.close();
            run(|| co::parallel(8000, || assert_eq!(kind(co::timeout(ms(10), call)), ErrorKind::TimedOut))).unwrap();
            assert!(std::fs::read_dir("/proc/self/task").unwrap().count() < 600);
            gate.close();
        });
        assert_eq!(kind(run(|| co::timeout(ms(0), call))), ErrorKind::TimedOut);
        assert_eq!(run(call), Ok(512));
    });
    output.succeeded();
}
