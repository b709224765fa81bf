use crate::support::*;
use may_swoole_runtime::{self as co, Channel, ErrorKind, Timer, host};
use std::hint::black_box;

#[test]
fn max_coroutine_refuses_go_but_only_delays_timers() {
    let output = in_own_process(|| {
        co::set_max_coroutine(2);
        run(|| {
            let other = go(co::yield_);
            assert_eq!(co::go(|| {}).unwrap_err().to_string(), "max_coroutine (2) is reached");
            assert_eq!(kind(co::parallel(1, || {})), ErrorKind::Limit);
            Timer::after(ms(1), || println!("fired")).unwrap();
            co::sleep(ms(5)).unwrap();
            println!("making room");
            co::resume(other.id()).unwrap();
        });
    });
    let output = output.succeeded();
    assert_eq!(output.stdout, "making room\nfired\n");
    assert!(output.stderr.contains("is delayed: max_coroutine"), "{}", output.stderr);
}

#[test]
fn the_default_limit_is_an_error_and_not_a_crash() {
    let output = in_own_process(|| {
        // Where the kernel allows far more, filling it would only test the machine's memory.
        co::set_max_coroutine(50_000);
        run(|| {
            let gate = Channel::<()>::new(1);
            let start = || {
                let gate = gate.clone();
                co::go(move || gate.pop())
            };
            let refused = std::iter::repeat_with(start).find_map(Result::err).unwrap();
            assert_eq!((refused.kind(), co::stats().coroutine_num), (ErrorKind::Limit, co::max_coroutine()));
            assert!(co::max_coroutine() > 30_000);

            let cleaned = Channel::new(1);
            let report = cleaned.clone();
            host::background(move || report.push(()).unwrap());
            assert_eq!((cleaned.pop(), co::blocking(|| vec![1_u8; 1 << 20].len())), (Ok(()), Ok(1 << 20)));
            gate.close();
            assert_eq!(go(|| 1).join(), Ok(1));
        });
    });
    output.succeeded();
}

#[test]
fn the_stack_size_is_in_bytes() {
    let output = in_own_process(|| {
        assert_eq!(kind(co::set_stack_size(4096)), ErrorKind::Misuse);
        run(|| {
            go(|| {}).detach();
            co::set_stack_size((16 << 20) - 1).unwrap();
            assert_eq!(co::stats().stack_size, 16 << 20);
            assert_eq!(go(|| black_box(&[black_box(1_u8); 4 << 20]).len()).join(), Ok(4 << 20));
        });
    });
    output.succeeded();
}

#[test]
fn a_stack_holds_what_a_threads_does() {
    assert_eq!(run(|| black_box(&[black_box(1_u8); 1900 << 10]).len()), 1900 << 10);
}

#[test]
fn an_overflow_names_the_coroutine_and_the_setting() {
    fn recurse(depth: u64) -> u64 {
        if black_box(true) { recurse(depth + 1) + black_box(depth) } else { 0 }
    }
    let output = in_own_process(|| _ = run(|| recurse(0)));
    let named = format!("coroutine 1, started at {}:", file!());
    assert!(output.stderr.contains(&named) && output.stderr.contains("co::set_stack_size"), "{}", output.stderr);
    assert_eq!(output.signal, Some(libc::SIGABRT));
}

#[test]
fn an_overflow_by_a_large_array_names_the_route() {
    #[inline(never)]
    fn fill() -> usize {
        black_box(&[black_box(1_u8); 8 << 20]).len()
    }
    let output = in_own_process(|| _ = run(|| (host::name_coroutine(host::Label::new("GET /big")), fill())));
    assert!(output.stderr.contains("which serves GET /big, overflowed its stack of 2048 KiB"), "{}", output.stderr);
}

#[test]
fn a_stack_over_the_hard_limit_is_a_clear_error() {
    use rustix::process::{Resource, Rlimit, setrlimit};
    let output = in_own_process(|| {
        setrlimit(Resource::Stack, Rlimit { current: Some(1 << 20), maximum: Some(1 << 20) }).unwrap();
        assert!(co::run(|| {}).unwrap_err().to_string().contains("hard stack limit of 1048576 bytes"));
        assert!(co::set_stack_size(1 << 20).unwrap_err().to_string().contains("ulimit -Hs"));
        co::set_stack_size((1 << 20) - 8192).unwrap();
        assert_eq!(co::run(|| 1), Ok(1));
    });
    output.succeeded();
}
