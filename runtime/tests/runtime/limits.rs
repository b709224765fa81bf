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
            go(|| {});
            co::set_stack_size((16 << 20) - 1).unwrap();
            assert_eq!(co::stats().stack_size, 16 << 20);
            assert_eq!(go(|| black_box(&[black_box(1_u8); 4 << 20]).len()).join(), Ok(4 << 20));
        });
    });
    output.succeeded();
}
