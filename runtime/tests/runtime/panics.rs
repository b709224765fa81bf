use crate::support::*;
use may_swoole_runtime::{self as co, Channel, ErrorKind, host};
use std::{backtrace::Backtrace, hint::black_box, panic::resume_unwind, thread};

#[test]
fn a_panic_in_the_root_or_a_defer_is_an_error_and_other_defers_run() {
    let log = Log::default();
    let shared = log.clone();
    let failed = co::run(|| {
        co::defer(move || shared.add(format!("{:?}", co::sleep(ms(1)))));
        co::defer(|| resume_unwind(Box::new("in a defer")));
    });
    assert_eq!((failed.unwrap_err().to_string(), log.text()), ("panicked: in a defer".into(), "Ok(())".into()));
    assert_eq!(kind(co::run(|| resume_unwind(Box::new(1)))), ErrorKind::Panicked);
}

#[test]
fn nobody_else_sees_a_coroutine_s_panic() {
    struct Cleanup(Channel<()>, Log);
    impl Drop for Cleanup {
        fn drop(&mut self) {
            let (child, helper, done) = (self.1.clone(), self.1.clone(), self.0.clone());
            self.0.push(()).unwrap();
            go(move || child.add(format!("child {}", thread::panicking()))).detach();
            self.1.add(format!("wait {:?}", kind(co::sleep(ms(1)))));
            host::background(move || {
                until(|| helper.text().contains("child"));
                helper.add(format!("background {}", thread::panicking()));
                done.close();
            });
        }
    }
    let log = Log::default();
    run(|| {
        let channel = Channel::new(1);
        let cleanup = Cleanup(channel.clone(), log.clone());
        let panicker = go(move || -> () {
            let _cleanup = cleanup;
            co::sleep(ms(1)).unwrap();
            resume_unwind(Box::new(()));
        });
        channel.pop().unwrap();
        log.add(format!("consumer {}", thread::panicking()));
        assert_eq!((kind(panicker.join()), kind(channel.pop())), (ErrorKind::Panicked, ErrorKind::Closed));
    });
    assert_eq!(log.text(), "wait Misuse, consumer false, child false, background false");
}

#[test]
fn backtraces_work_on_stacks_reused_by_closures_of_other_sizes() {
    fn trace_and_panic<const SIZE: usize>() {
        let filler = [0xAB_u8; SIZE];
        let traced = go(move || (black_box(filler), Backtrace::force_capture().to_string()).1);
        assert!(traced.join().unwrap().contains("trace_and_panic"));
        assert_eq!(kind(go(move || panic!("boom {}", black_box(filler).len())).join()), ErrorKind::Panicked);
    }
    let output = in_own_process(|| {
        // At `may`'s own size, stacks also pass through its pool from one `run` to the next.
        may::config().set_stack_size(co::stats().stack_size / size_of::<usize>());
        for _ in 0..3 {
            for check in [trace_and_panic::<4096>, trace_and_panic::<8>, trace_and_panic::<200>, trace_and_panic::<0>] {
                run(check);
            }
        }
    });
    assert_eq!(output.succeeded().stderr.matches("stack backtrace:").count(), 12);
}

#[test]
fn a_stack_overflow_ends_the_process_with_a_message() {
    fn recurse(depth: u64) -> u64 {
        if black_box(depth) == u64::MAX { 0 } else { black_box([depth; 64])[0] + recurse(depth + 1) }
    }
    let output = in_own_process(|| {
        let _ = run(|| go(|| recurse(0)));
        println!("carried on");
    });
    assert!(!output.success && output.stdout.is_empty());
    assert!(output.stderr.contains("overflowed its stack"), "{}", output.stderr);
}

#[test]
fn waiting_through_may_ends_the_process_instead_of_changing_thread() {
    let output = in_own_process(|| run(|| may::coroutine::sleep(LONG)));
    assert!(!output.success && output.stderr.contains("waited through the `may` crate"), "{}", output.stderr);
}
