//! Ports of the PHP scripts in `traces/`. Beside each script is what Swoole 6.2.2 prints for it.
//!
//! `TRACE_RUNS=100` repeats each port that often.

use crate::support::{go, in_own_process, run};
use may_swoole_runtime::{self as co, Barrier, Channel, ErrorKind, Id, Lock, Timer, WaitGroup};
use std::{
    env,
    panic::catch_unwind,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::{Duration, Instant},
};

/// Defines a test that compares a port's output with Swoole's, but for the listed differences.
macro_rules! trace {
    ($name:ident, $($swoole:literal => $ours:literal,)* $port:block) => {
        #[test]
        fn $name() {
            let swoole = include_str!(concat!("traces/", stringify!($name), ".out"));
            let expected = swoole.to_owned()$(.replace($swoole, $ours))*;
            for _ in 0..env::var("TRACE_RUNS").map_or(1, |runs| runs.parse().unwrap()) {
                assert_eq!(in_own_process(|| $port).succeeded().stdout, expected);
            }
        }
    };
}

/// The scripts' times, stretched so that a test process that is descheduled between two lines keeps its order.
fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis * 10)
}

fn sleep(millis: u64) {
    co::sleep(ms(millis)).unwrap();
}

fn cid(id: Option<Id>) -> String {
    id.map_or("-1".into(), |id| id.to_string())
}

fn err_code<T>(result: &co::Result<T>) -> i32 {
    match result.as_ref().map_err(co::Error::kind) {
        Ok(_) => 0,
        Err(ErrorKind::TimedOut) => -1,
        Err(ErrorKind::Closed) => -2,
        Err(ErrorKind::Canceled) => -3,
        Err(other) => panic!("{other:?}"),
    }
}

fn show_push<T>(pushed: Result<(), co::PushError<T>>) -> String {
    format!("{} err={}", pushed.is_ok(), err_code(&pushed.map_err(co::Error::from)))
}

fn show_pop(popped: co::Result<&str>) -> String {
    format!("{} err={}", popped.as_ref().map_or("false".into(), |item| format!("{item:?}")), err_code(&popped))
}

trace!(barrier_last_holder, {
    run(|| {
        let barrier = Barrier::new();
        for (name, millis) in [("slow", 60), ("fast", 20)] {
            let barrier = barrier.clone();
            go(move || {
                let _barrier = barrier;
                co::defer(move || println!("{name} defer"));
                sleep(millis);
                println!("{name} done");
            })
            .detach();
        }
        barrier.wait().unwrap();
        println!("barrier open");
    });
});

trace!(batch_timeout, {
    run(|| {
        let task = |name: &'static str, millis| {
            move || {
                sleep(millis);
                println!("{name} finished");
                name.to_uppercase()
            }
        };
        let results = co::batch_timeout([task("a", 50), task("b", 200), task("c", 10)], ms(120)).unwrap();
        println!("{}", serde_json::json!({ "a": results[0], "b": results[1], "c": results[2] }));
    });
});

trace!(cancel_sleep, {
    run(|| {
        let child = go(|| {
            co::defer(|| println!("child: defer"));
            for millis in [5000, 20] {
                println!("child: sleep={} canceled={}", co::sleep(ms(millis)).is_ok(), co::is_canceled());
            }
        })
        .id();
        println!("parent: cancel={}", co::cancel(child));
        co::join([child]).unwrap();
        println!("parent: cancel ended={} self={}", co::cancel(child), co::cancel(co::id().unwrap()));
    });
});

trace!(cancel_throwing, {
    run(|| {
        let child = go(|| {
            co::defer(|| println!("defer"));
            go(|| {
                sleep(20);
                println!("grandchild survives");
            })
            .detach();
            let caught = catch_unwind(|| {
                sleep(5000);
                println!("not reached");
            });
            if caught.is_err_and(|payload| payload.is::<co::Canceled>()) {
                println!("caught cancel");
            }
            println!("finally");
        });
        println!("parent: cancel={}", co::cancel_unwind(child.id()));
    });
});

trace!(chan_capacity_zero, {
    run(|| {
        let channel = Channel::new(0);
        println!("capacity={}", channel.capacity());
        println!("push with no consumer: {} full={}", channel.push_timeout("a", ms(10)).is_ok(), channel.is_full());
        println!("second push: {}", show_push(channel.push_timeout("b", ms(10))));
    });
});

trace!(chan_close_drains, {
    run(|| {
        let channel = Channel::new(3);
        channel.push("a").unwrap();
        channel.push("b").unwrap();
        println!("close: {} length={}", channel.close(), channel.len());
        println!("push: {}", show_push(channel.push("c")));
        for _ in 0..3 {
            println!("pop: {}", show_pop(channel.pop()));
        }
        println!("close again: {}", channel.close());
    });
});

trace!(chan_close_order, {
    run(|| {
        let channel = Channel::new(1);
        let ids = ["a", "b", "c", "d"].map(|name| {
            let channel = channel.clone();
            let parent = co::id().unwrap();
            go(move || println!("{name}: {} cancel parent={}", show_pop(channel.pop()), co::cancel(parent))).id()
        });
        co::cancel(ids[0]);
        channel.push("x").unwrap();
        println!("consumers={}", channel.stats().consumer_num);
        channel.close();
        println!("closed");
    });
});

trace!(chan_consumers_fifo, {
    run(|| {
        let pool = Channel::new(1);
        pool.push("conn").unwrap();
        for name in ["a", "b", "c"] {
            let pool = pool.clone();
            go(move || {
                for round in [1, 2] {
                    let conn = pool.pop().unwrap();
                    println!("{name} holds it, round {round}");
                    sleep(10);
                    pool.push(conn).unwrap();
                }
            })
            .detach();
        }
    });
});

trace!(chan_pop_runs_producer, {
    run(|| {
        let channel = Channel::new(1);
        let producer = channel.clone();
        go(move || {
            for item in [1, 2, 3] {
                producer.push(item).unwrap();
                println!("pushed {item}");
            }
        })
        .detach();
        for _ in 0..3 {
            println!("popped {}, length={}", channel.pop().unwrap(), channel.len());
        }
    });
});

trace!(chan_push_runs_consumer, {
    run(|| {
        let channel = Channel::new(8);
        let consumer = channel.clone();
        go(move || {
            while let Ok(item) = consumer.pop() {
                println!("got {item}");
            }
            println!("consumer ends");
        })
        .detach();
        for item in [1, 2] {
            println!("pushing {item}");
            channel.push(item).unwrap();
            println!("pushed {item}, length={}", channel.len());
        }
        channel.close();
        println!("closed");
    });
});

trace!(chan_timeout, {
    run(|| {
        let channel = Channel::new(1);
        println!("pop on empty: {}", show_pop(channel.pop_timeout(ms(10))));
        println!("push: {}", show_push(channel.push_timeout("a", ms(10))));
        println!("push on full: {}", show_push(channel.push_timeout("b", ms(10))));
        let popped = channel.pop_timeout(ms(10));
        println!("pop: {} err={} length={}", popped.as_ref().unwrap(), err_code(&popped), channel.len());
    });
});

// Both of Swoole's ways to say "no limit" are `pop()`.
trace!(chan_timeout_zero_blocks, {
    run(|| {
        let channel = Channel::new(1);
        for timeout in [0, -1] {
            let channel = channel.clone();
            go(move || println!("pop({timeout}) got {}", channel.pop().unwrap())).detach();
        }
        sleep(50);
        println!("still waiting: {}", channel.stats().consumer_num);
        channel.push("a").unwrap();
        channel.push("b").unwrap();
    });
});

trace!(co_create_eager, {
    run(|| {
        println!("parent: before");
        go(|| {
            println!("child: start");
            go(|| {
                println!("grandchild: start");
                sleep(40);
                println!("grandchild: end");
            })
            .detach();
            println!("child: after create");
            sleep(20);
            println!("child: end");
        })
        .detach();
        println!("parent: after create");
    });
});

trace!(co_ids, {
    println!("outside: cid={}", cid(co::id()));
    run(|| {
        println!("root: cid={} pcid={}", cid(co::id()), cid(co::parent_id()));
        go(|| {
            go(|| {
                sleep(10);
                let parent = co::parent_id().unwrap();
                println!("orphan: cid={} pcid={parent} parent exists={}", cid(co::id()), co::exists(parent));
            })
            .detach();
        })
        .detach();
        let done = go(|| {}).id();
        println!("finished child: cid={done} exists={}", co::exists(done));
        println!("live={} peak={}", co::stats().coroutine_num, co::stats().coroutine_peak_num);
    });
});

trace!(co_join, "all have ended: false" => "all have ended: true", {
    run(|| {
        let ids = [("fast", 20), ("slow", 150)].map(|(name, millis)| {
            let child = go(move || {
                sleep(millis);
                println!("{name} done");
            });
            child.id()
        });
        println!("join with timeout: {}", co::join_timeout(ids, ms(60)).is_ok());
        println!("join again: {}", co::join(ids).is_ok());
        println!("join when all have ended: {}", co::join(ids).is_ok());
    });
});

trace!(co_no_preemption, {
    static N: AtomicU32 = AtomicU32::new(0);
    run(|| {
        go(|| {
            sleep(5);
            println!("sleeper: n={}", N.fetch_add(100, Relaxed) + 100);
        })
        .detach();
        let (seen, start) = (N.load(Relaxed), Instant::now());
        while start.elapsed() < ms(50) {
            std::thread::sleep(ms(1));
        }
        N.store(seen + 1, Relaxed);
        println!("spinner: n={}", N.load(Relaxed));
    });
});

trace!(co_run_waits_for_all, {
    run(|| {
        go(|| {
            go(|| {
                sleep(20);
                println!("orphan done");
            })
            .detach();
        })
        .detach();
        Timer::after(ms(60), || println!("timer fired")).unwrap();
        println!("root done");
    });
    println!("after run");
});

trace!(co_yield_resume, {
    run(|| {
        let child = go(|| {
            println!("child: 1");
            co::yield_().unwrap();
            println!("child: 2");
            co::yield_().unwrap();
            println!("child: 3");
        })
        .id();
        sleep(20);
        println!("parent: child is still parked");
        co::resume(child).unwrap();
        println!("parent: after first resume");
        co::resume(child).unwrap();
        println!("parent: after second resume, exists={}", co::exists(child));
    });
});

trace!(context_isolated, {
    struct User(&'static str);
    fn user(context: Option<co::Context>) -> &'static str {
        context.map_or("null", |context| context.get::<User>().map_or("nothing", |user| user.0))
    }
    run(|| {
        co::context().unwrap().insert(User("ann"));
        let child = go(|| {
            println!("child inherits: {}", user(co::context()));
            println!("child reads parent: {}", user(co::context_of(co::parent_id().unwrap())));
            co::context().unwrap().insert(User("bob"));
            sleep(10);
            println!("child after sleep: {}", user(co::context()));
        })
        .id();
        println!("parent own: {}", user(co::context()));
        println!("parent reads child: {}", user(co::context_of(child)));
        co::join([child]).unwrap();
        println!("context of ended child: {}", user(co::context_of(child)));
    });
});

trace!(defer_lifo_at_coroutine_exit, {
    fn helper() {
        co::defer(|| println!("defer from helper"));
        println!("helper returns");
    }
    run(|| {
        go(|| {
            co::defer(|| println!("first defer"));
            helper();
            for i in [1, 2] {
                co::defer(move || println!("loop defer {i}"));
            }
            println!("body ends");
        })
        .detach();
        println!("parent continues");
    });
});

trace!(defer_may_suspend, {
    run(|| {
        let child = go(|| {
            co::defer(|| println!("last defer"));
            co::defer(|| {
                println!("defer sleeps");
                sleep(20);
                println!("defer wakes, cid={}", cid(co::id()));
            });
            println!("body ends");
        })
        .id();
        println!("parent: exists={}", co::exists(child));
        co::join([child]).unwrap();
        println!("parent: joined, exists={}", co::exists(child));
    });
});

trace!(defer_on_uncaught, "process ends" => "parent continues\nsibling wakes\nsibling defer\nprocess ends", {
    run(|| {
        go(|| {
            co::defer(|| println!("sibling defer"));
            sleep(20);
            println!("sibling wakes");
        }).detach();
        let child = || {
            co::defer(|| println!("defer 1"));
            co::defer(|| println!("defer 2"));
            println!("throwing");
            std::panic::resume_unwind(Box::new("boom"));
        };
        if catch_unwind(|| drop(go::<()>(child))).is_err() {
            println!("parent caught it");
        }
        println!("parent continues");
    });
    println!("process ends");
});

trace!(join_wakes_later, {
    run(|| {
        let target = go(|| co::yield_().map(|()| println!("target ends"))).id();
        go(move || co::join([target]).map(|()| println!("joiner wakes"))).detach();
        co::resume(target).unwrap();
        println!("resumer goes on");
    });
});

trace!(lock_excludes_across_sleep, {
    run(|| {
        let lock = Lock::new(());
        let shared = lock.clone();
        go(move || {
            let guard = shared.lock().unwrap();
            println!("a locked");
            sleep(30);
            drop(guard);
            println!("a unlocked");
        })
        .detach();
        println!("b try: {}", lock.try_lock().is_some());
        let _guard = lock.lock().unwrap();
        println!("b locked");
    });
});

trace!(map_wakes_before_defers, {
    fn announce_defer() -> u64 {
        let id = co::id().unwrap().get();
        co::defer(move || println!("defer {id}"));
        id
    }
    run(|| {
        let results = co::map([60, 20], |millis| {
            let id = announce_defer();
            sleep(millis);
            id * 10 + co::parent_id().unwrap().get()
        });
        println!("{}", serde_json::json!(results.unwrap()));
        co::parallel(2, || sleep(20 * (announce_defer() - 3))).unwrap();
        println!("parallel returned");
    });
});

trace!(timer_after_and_clear, {
    run(|| {
        let report = |name| move || println!("{name}: cid={} pcid={}", cid(co::id()), cid(co::parent_id()));
        Timer::after(ms(60), report("late")).unwrap();
        let early = Timer::after(ms(20), report("early")).unwrap();
        let never = Timer::after(ms(40), || println!("cleared timer fired")).unwrap();
        println!("clear: {} again: {}", Timer::clear(never), Timer::clear(never));
        sleep(100);
        println!("clear after firing: {}", Timer::clear(early));
    });
});

trace!(timer_tick, {
    let tick = |timer| {
        println!("timer {timer}: cid={} count={}", cid(co::id()), Timer::info(timer).unwrap().exec_count);
        if co::id().unwrap().get() == 4 {
            println!("clear: {}", Timer::clear(timer));
            sleep(50);
            println!("last tick ends");
        }
    };
    run(|| Timer::tick(ms(20), tick)).unwrap();
});

trace!(wg_timeout_and_misuse, {
    run(|| {
        let report = |what, result: co::Result<()>| println!("{what}: {}", if result.is_ok() { "ok" } else { "error" });
        let group = WaitGroup::new(1);
        println!("wait: {} count={}", group.wait_timeout(ms(10)).is_ok(), group.count());
        let waiter = group.clone();
        go(move || println!("waiter: {}", waiter.wait().is_ok())).detach();
        report("add during wait", group.add(1));
        report("second waiter", group.wait());
        report("done", group.done());
        report("done below zero", group.done());
    });
});
