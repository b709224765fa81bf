use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use may_swoole::co::{self, Channel, Timer};
use may_swoole::server::Cron;

use crate::support::*;

#[test]
fn a_process_is_started_again_after_growing_pauses_and_without_its_old_timers() {
    let (events, runs, began) = (Events::default(), AtomicUsize::new(0), Instant::now());
    let server = server().process(
        "flaky",
        with!(events => move |_| {
            events.add(format!("timers {}", Timer::list().len()));
            Timer::tick(AGES, |_| {})?;
            match runs.fetch_add(1, SeqCst) {
                0 => Err("no broker".into()),
                1 => panic!("bad message"),
                _ => events.done("steady"),
            }
        }),
    );
    let server = server.spawn().unwrap();
    events.wait_for("steady");
    assert!(began.elapsed() >= ms(100 + 200));
    server.stop().unwrap();
    assert_eq!(events.all(), ["timers 0", "timers 0", "timers 0", "steady"]);
}

#[test]
fn a_stop_ends_a_consumers_wait_but_not_its_work() {
    for is_working in [false, true] {
        let (queue, gate, events) = (Channel::new(1), Gate::new(), Events::default());
        let server = server().on_start(with!(events => move |_| events.done("start")));
        let server = server.on_shutdown(with!(events => move |_| events.done("shutdown")));
        let server = server.process(
            "consumer",
            with!(queue, gate, events => move |server| {
                while let Some(()) = server.until_stopping(|| queue.pop())? {
                    events.add("took");
                    gate.pass();
                    events.add(format!("canceled {}", co::is_canceled()));
                }
                co::sleep(ms(20))?;
                events.done("left")
            }),
        );
        let server = server.spawn().unwrap();
        queue.push(()).unwrap();
        events.wait_for("took");
        if !is_working {
            gate.open();
            eventually(|| queue.stats().consumer_num == 1);
        }
        server.shutdown();
        co::sleep(ms(20)).unwrap();
        gate.open();
        server.wait().unwrap();
        assert_eq!(events.all(), ["start", "took", "canceled false", "left", "shutdown"]);
    }
}

#[test]
fn a_cron_job_overlaps_only_on_request_and_goes_on_after_a_failure() {
    const EACH_SECOND: &str = "* * * * * *";
    let (gate, counts) = (Gate::new(), Arc::new([const { AtomicUsize::new(0) }; 3]));
    let held = |index: usize| {
        with!(gate, counts => move || {
            counts[index].fetch_add(1, SeqCst);
            gate.pass();
            Ok(())
        })
    };
    let (alone, overlapping) = (held(0), held(1));
    let server = server()
        .cron("alone", EACH_SECOND, move |_| alone())
        .cron("overlapping", Cron::new(EACH_SECOND).allow_overlap(), move |_| overlapping())
        .cron(
            "failing",
            EACH_SECOND,
            with!(counts => move |_| Err(format!("run {}", counts[2].fetch_add(1, SeqCst)).into())),
        );
    let began = Instant::now();
    let server = server.spawn().unwrap();
    eventually(|| counts[1].load(SeqCst) >= 3 && counts[2].load(SeqCst) >= 3);
    assert!(began.elapsed() >= ms(2000));
    assert_eq!(counts[0].load(SeqCst), 1);
    gate.open();
    server.stop().unwrap();
}

#[test]
fn cron_times_follow_their_zone() {
    const HOUR: u64 = 3600;
    // 2026-03-29 00:00 UTC. An hour later, clocks in Berlin go from 02:00 to 03:00.
    let midnight = UNIX_EPOCH + Duration::from_secs(1_774_742_400);
    let seconds_to = |expression: &str, zone: &str, from: SystemTime| {
        Cron::new(expression).time_zone(zone).next_after(from).unwrap().duration_since(midnight).unwrap().as_secs_f64()
    };
    assert_eq!(seconds_to("0 9 * * *", "UTC", midnight), (9 * HOUR) as f64);
    assert_eq!(seconds_to("0 9 * * *", "Asia/Shanghai", midnight), HOUR as f64);
    assert_eq!(seconds_to("0 9 * * *", "Europe/Berlin", midnight), (7 * HOUR) as f64);
    assert_eq!(seconds_to("30 2 * * *", "Europe/Berlin", midnight), HOUR as f64);
    assert_eq!(seconds_to("30 2,14 * * *", "Europe/Berlin", midnight), HOUR as f64);
    assert_eq!(seconds_to("0 9 * * *", "+08:00", midnight), HOUR as f64);
    // 210 days later, 02:30 comes twice in Berlin: at 00:30 and at 01:30 UTC.
    let autumn = 210 * 24 * HOUR;
    let after_first = midnight + Duration::from_secs(autumn + HOUR / 2);
    assert_eq!(seconds_to("30 2,14 * * *", "Europe/Berlin", after_first), (autumn + 13 * HOUR + HOUR / 2) as f64);
    assert_eq!(seconds_to("30 * * * *", "Europe/Berlin", after_first), (autumn + HOUR + HOUR / 2) as f64);
    assert_eq!(seconds_to("0/5 * * * *", "UTC", midnight), 300.0);
    assert_eq!(seconds_to("*/10 * * * * *", "UTC", midnight + ms(9999)), 10.0);
    assert_eq!(seconds_to("@daily", "UTC", midnight), (24 * HOUR) as f64);
}

#[test]
fn a_schedule_that_cannot_run_fails_the_start() {
    for (cron, cause) in [
        (Cron::new("61 * * * *"), "\"61 * * * *\""),
        (Cron::new("0 0 30 2 *"), "\"0 0 30 2 *\": no date in the future matches it"),
        (Cron::new("@daily").time_zone("UTC+8"), "an offset such as +08:00"),
        (Cron::new("@daily").time_zone("Mars/Olympus"), "Mars/Olympus"),
    ] {
        let error = server().cron("report", cron, |_| Ok(())).spawn().err().unwrap().to_string();
        assert!(error.starts_with("cron job report: ") && error.contains(cause), "{error}");
    }
}
