//! The task on a worker's event loop that resumes its coroutines.

use super::{deadlines::Due, registry::Message, timers, worker::Worker};
use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake, Waker},
    time::{Duration, Instant},
};
use tokio::{task::coop, time::Sleep};

/// Deadlines that one turn may fire before tasks and I/O get theirs.
const DEADLINES_PER_TURN: usize = 256;
/// Deadlines this close together count as one moment, as in Swoole.
const TICK: Duration = Duration::from_millis(1);
/// After coroutines have run for this long, the event loop looks at its sockets and timers before they go on. By itself
/// it does that after a number of tasks, however long each takes.
const WORK_BETWEEN_POLLS: Duration = Duration::from_millis(1);

/// Wakes the driver once the event loop has looked at its sockets and timers.
struct IoPoll {
    is_pending: AtomicBool,
    driver: Waker,
}

impl IoPoll {
    fn request(self: &Arc<Self>) {
        self.is_pending.store(true, Relaxed);
        let _ = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&self.clone().into()));
    }
}

impl Wake for IoPoll {
    fn wake(self: Arc<Self>) {
        self.is_pending.store(false, Relaxed);
        self.driver.wake_by_ref();
    }
}

pub(crate) async fn drive() {
    let mut timer = pin!(tokio::time::sleep(Duration::MAX));
    let driver = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let io_poll = Arc::new(IoPoll { is_pending: AtomicBool::new(false), driver });
    let mut worked = Duration::ZERO;
    poll_fn(|cx| {
        if !io_poll.is_pending.load(Relaxed)
            && let Some(worker) = Worker::current()
        {
            let started = Instant::now();
            turn(&worker, timer.as_mut(), cx);
            worked += started.elapsed();
            if worked >= WORK_BETWEEN_POLLS {
                worked = Duration::ZERO;
                io_poll.request();
            }
        }
        Poll::Pending
    })
    .await
}

fn turn(worker: &Worker, mut timer: Pin<&mut Sleep>, cx: &mut Context<'_>) {
    worker.driver.get_or_init(|| {
        worker.remote.set_driver(Some(cx.waker().clone()));
        cx.waker().clone()
    });
    worker.driver_due.set(true);
    for message in worker.remote.take_mail() {
        match message {
            Message::Wake(slot) => worker.schedule(slot),
            Message::Call(call) => call(worker),
        }
    }
    if let Some(poller) = &mut *worker.poller.borrow_mut() {
        poller.poll(cx, |slot| worker.schedule(slot));
    }
    resume_ready(worker);

    if timer.is_elapsed() || worker.deadlines.borrow().needs_arming() {
        fire_deadlines(worker, Instant::now());
        // Read again, or a deadline that has passed since would wait for tokio's next millisecond.
        let now = Instant::now();
        let next = worker.deadlines.borrow_mut().arm(now);
        // With nothing due it still moves on, or it would stay elapsed and cost each turn a clock read.
        if let Some(next) = next.or_else(|| timer.is_elapsed().then(|| now + Duration::from_secs(3600))) {
            timer.as_mut().reset(next.into());
            if pin!(coop::unconstrained(timer)).poll(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
        }
    }

    if worker.ready.borrow().is_empty() && !worker.deadlines.borrow().needs_arming() {
        worker.driver_due.set(false);
    } else {
        cx.waker().wake_by_ref();
    }
}

/// Resumes the coroutines that are ready now. They share this task's tokio budget, and once that is spent they would
/// find every resource pending, so the rest wait for the next turn.
fn resume_ready(worker: &Worker) {
    let ready = worker.ready.borrow().len();
    for _ in (0..ready).take_while(|_| coop::has_budget_remaining()) {
        let slot = worker.ready.borrow_mut().pop_front();
        if let Some(fiber) = slot.and_then(|slot| worker.fiber(slot))
            && fiber.queued.replace(false)
            && fiber.id().is_some()
        {
            worker.enter(&fiber);
        }
    }
}

fn fire_deadlines(worker: &Worker, now: Instant) {
    for _ in (0..DEADLINES_PER_TURN).take_while(|_| coop::has_budget_remaining()) {
        let Some((at, due)) = worker.deadlines.borrow_mut().pop_due(now) else { break };
        match due {
            Due::Alarm(slot) => {
                let fiber = worker.fiber(slot).expect("an alarm is removed with its fiber");
                if worker.deadlines.borrow_mut().ring(&fiber.alarm, slot) {
                    worker.enter(&fiber);
                }
            }
            Due::Timer(id) => timers::fire(worker, id, at),
            Due::Call(call) => call(worker),
        }
        // Coroutines that this deadline woke run before a later deadline fires, even if the worker is late.
        if !worker.ready.borrow().is_empty() && worker.deadlines.borrow().first() > Some(at + TICK) {
            break;
        }
    }
}
