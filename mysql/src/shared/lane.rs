//! Gathers the reads of one event loop into batches, and decides when each batch leaves.

use std::{
    collections::VecDeque,
    panic::Location,
    pin::Pin,
    sync::Arc,
    time::{Duration, Instant},
};

use may_swoole_pool::driver::Borrower;
use may_swoole_runtime::{self as co, host};
use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::{Notify, oneshot},
    time::Sleep,
};

use super::{Read, SMALL_REQUEST, batch};
use crate::{
    Result,
    manager::{Lease, Server},
    statement::Request,
    wire::{MOST_PIPELINED_BYTES, Reply},
};

const MOST_READS: usize = 128;
/// This many batches leave without delay. Further reads gather until one returns, which makes batches large exactly
/// when there is load.
const EAGER_BATCHES: usize = 2;
/// But they gather no longer than this, so that a distant or stalled server gets more batches at once.
const GATHERING: Duration = Duration::from_millis(1);
/// After this many late batches in a row the reads are too heavy for one server thread, and are spread over more.
const LATE_STREAK: u32 = 8;
/// How long reads wait for a connection together, before each queues for its own.
const PATIENCE: Duration = Duration::from_millis(250);

/// One lane for each event loop that has read.
#[derive(Default)]
pub(crate) struct Lanes(RwLock<Vec<Arc<Lane>>>);

struct Lane {
    event_loop: u64,
    state: Mutex<State>,
    /// Signalled when a batch returns or the queue is full.
    changed: Notify,
}

struct State {
    /// While it is not empty, one task is gathering it.
    queue: VecDeque<Read>,
    in_flight: usize,
    last_departure: Instant,
    batch_size: usize,
    late_streak: u32,
    /// Putting off a running timer is free, where starting one costs tokio a system call.
    spare_timers: Vec<Pin<Box<Sleep>>>,
}

impl Lanes {
    pub fn admit(server: &Server, request: &Request, now: Instant) -> bool {
        let manager = server.manager();
        request.statement.is_fit_to_share()
            && manager.shares_reads()
            && !manager.catalog.is_overdue(now)
            && request.bytes() <= SMALL_REQUEST
    }

    /// Suspends until the read is answered, or returns `None` if the caller must run it alone.
    pub fn read(
        &self,
        server: &Server,
        request: &Arc<Request>,
        asked: Instant,
        line: &'static Location<'static>,
    ) -> Option<Result<Reply>> {
        // Queued from inside the wait, which is where the caller's event loop is known.
        let answer = co::wait(async {
            let (answer, receiver) = oneshot::channel();
            let read = Read { request: request.clone(), asked, line, answer: Some(answer) };
            let lane = self.current(asked);
            match lane.lease_for_lone_thread(&read, server) {
                // Boxed, so that it does not deepen the stack of every coroutine that reads.
                Some(lease) => Box::pin(lane.carry(server, lease, vec![read])).await,
                None => lane.submit(read, server),
            }
            receiver.await.ok()
        });
        answer.unwrap_or_else(|error| Some(Err(crate::timeout::interrupted(error, asked))))
    }

    fn current(&self, now: Instant) -> Arc<Lane> {
        let event_loop = host::loop_id();
        let find = |lanes: &[Arc<Lane>]| lanes.iter().find(|lane| lane.event_loop == event_loop).cloned();
        if let Some(lane) = find(&self.0.read()) {
            return lane;
        }
        let mut lanes = self.0.write();
        find(&lanes).unwrap_or_else(|| {
            // Event loops end without notice, so lanes that have long been unused make room.
            lanes.retain(|lane| Arc::strong_count(lane) > 1 || now < lane.state.lock().last_departure + PATIENCE * 4);
            let state = State {
                queue: VecDeque::new(),
                in_flight: 0,
                last_departure: now,
                batch_size: MOST_READS,
                late_streak: 0,
                spare_timers: Vec::new(),
            };
            lanes.push_mut(Arc::new(Lane { event_loop, state: Mutex::new(state), changed: Notify::new() })).clone()
        })
    }
}

impl Lane {
    /// A plain thread that has no company carries its read itself, which is quicker than waking the background worker.
    fn lease_for_lone_thread(&self, read: &Read, server: &Server) -> Option<Lease> {
        let is_quiet = |state: &State| state.queue.is_empty() && state.in_flight < EAGER_BATCHES;
        let is_lone = host::is_plain_thread() && is_quiet(&self.state.lock());
        is_lone.then(|| server.try_lease(Borrower::on_behalf_of(read.line), read.asked, read.asked))?
    }

    fn submit(self: Arc<Self>, read: Read, server: &Server) {
        let mut state = self.state.lock();
        if state.queue.len() >= server.settings().max_waiters {
            return;
        }
        state.queue.push_back(read);
        let (queued, batch_size) = (state.queue.len(), state.batch_size);
        drop(state);
        if queued == 1 {
            self.start_gathering(server.clone());
        } else if queued == batch_size {
            self.changed.notify_waiters();
        }
    }

    /// The task runs after those that are ready already, whose reads therefore join the batch at no cost in time.
    fn start_gathering(self: Arc<Self>, server: Server) {
        host::spawn_task(async move {
            let Some(lease) = self.wait_for_turn(&server).await else {
                return self.state.lock().queue.clear();
            };
            let (reads, has_more) = {
                let mut state = self.state.lock();
                (state.take_batch(lease.wire.pipelines), !state.queue.is_empty())
            };
            if has_more {
                self.clone().start_gathering(server.clone());
            }
            self.carry(&server, lease, reads).await;
        });
    }

    async fn carry(&self, server: &Server, mut lease: Lease, reads: Vec<Read>) {
        let (size, timer) = (reads.len(), self.state.lock().depart());
        // A guard, because a thread that carries its own read may give up on it.
        let mut trip = scopeguard::guard((false, timer), |(was_late, timer)| {
            self.state.lock().arrive(size, was_late, timer);
            self.changed.notify_waiters();
        });
        trip.0 = batch::run(server.manager(), &mut lease, reads, trip.1.as_mut()).await;
        drop(lease);
    }

    async fn wait_for_turn(&self, server: &Server) -> Option<Lease> {
        let (asked, line) = loop {
            let changed = self.changed.notified();
            let deadline = {
                let state = self.state.lock();
                let deadline = state.last_departure + GATHERING;
                if state.in_flight < EAGER_BATCHES
                    || state.queue.len() >= state.batch_size
                    || Instant::now() >= deadline
                {
                    break state.queue.front().map(|oldest| (oldest.asked, oldest.line))?;
                }
                deadline
            };
            let _ = tokio::time::timeout_at(deadline.into(), changed).await;
        };
        let (borrower, now) = (Borrower::on_behalf_of(line), Instant::now());
        if let Some(lease) = server.try_lease(borrower, asked, now) {
            return Some(lease);
        }
        let patience = PATIENCE.min(server.settings().acquire_timeout / 2);
        tokio::time::timeout_at((asked + patience).into(), server.lease_in_turn(borrower, asked, now)).await.ok()?.ok()
    }
}

impl State {
    fn take_batch(&mut self, can_pipeline: bool) -> Vec<Read> {
        let mut bytes = 0;
        let fitting = self.queue.iter().take(if can_pipeline { self.batch_size } else { 1 }).take_while(|read| {
            bytes += read.request.bytes();
            bytes <= MOST_PIPELINED_BYTES
        });
        let size = fitting.count();
        self.queue.drain(..size).collect()
    }

    fn depart(&mut self) -> Pin<Box<Sleep>> {
        self.in_flight += 1;
        self.last_departure = Instant::now();
        self.spare_timers.pop().unwrap_or_else(|| Box::pin(tokio::time::sleep(GATHERING)))
    }

    fn arrive(&mut self, size: usize, was_late: bool, timer: Pin<Box<Sleep>>) {
        self.spare_timers.push(timer);
        self.in_flight -= 1;
        if !was_late {
            self.batch_size = self.batch_size.max(MOST_READS.min(size + size.div_ceil(4)));
        }
        if size > 1 {
            self.late_streak = if was_late { self.late_streak + 1 } else { 0 };
        }
        if self.late_streak == LATE_STREAK {
            (self.batch_size, self.late_streak) = (size / 2, 0);
        }
    }
}
