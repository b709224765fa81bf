//! What any thread can see of workers and their coroutines.

use super::{
    context::Context,
    end::End,
    event::Event,
    origin::{Label, Name, Origin, Site},
    timers::TimerTable,
    worker::Worker,
};
use crate::Id;
use crossbeam_utils::atomic::AtomicCell;
use parking_lot::{Mutex, MutexGuard, RwLock};
use rustc_hash::FxHashMap;
use rustix::process::Pid;
use slab::Slab;
use std::{
    mem,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*},
    },
    task::{Wake, Waker},
};

/// The value of [`Remote::running`] between coroutines.
pub(crate) const NO_SLOT: usize = usize::MAX;

/// All workers that are running, the background one included.
pub(crate) static WORKERS: RwLock<Vec<Arc<Remote>>> = RwLock::new(Vec::new());

/// A number that only its worker writes, so that it needs no locked instruction.
#[derive(Default)]
pub(crate) struct Gauge(AtomicU64);

impl Gauge {
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub(crate) fn add(&self, change: i64) -> u64 {
        let value = self.get().wrapping_add_signed(change);
        self.set(value);
        value
    }
}

/// The shared side of a worker.
pub(crate) struct Remote {
    pub(crate) id: u64,
    pub(crate) is_background: bool,
    pub(crate) runtime: tokio::runtime::Handle,
    /// The kernel's id of its thread.
    pub(crate) thread: OnceLock<Pid>,
    /// The slot of the coroutine that has the thread.
    pub(crate) running: AtomicUsize,
    pub(crate) switches: Gauge,
    /// The value of `switches` at which the monitor last saw one coroutine keep the thread.
    pub(crate) stuck_at: AtomicU64,
    pub(crate) may_block: AtomicBool,
    pub(crate) live: Gauge,
    pub(crate) peak: Gauge,
    pub(crate) last_id: Gauge,
    /// Coroutines in a wait that only other code of this process can end.
    pub(crate) dependent: Gauge,
    pub(crate) records: Mutex<Records>,
    pub(crate) timers: Mutex<TimerTable>,
    inbox: Mutex<Inbox>,
    has_mail: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Records {
    pub(crate) by_slot: Slab<Arc<Record>>,
    /// Every live coroutine that has ever given up the thread. One that runs straight through never pays for an entry.
    pub(crate) by_id: FxHashMap<Id, usize>,
}

pub(crate) enum Message {
    Wake(usize),
    Call(Box<dyn FnOnce(&Worker) + Send>),
}

#[derive(Default)]
struct Inbox {
    messages: Vec<Message>,
    driver: Option<Waker>,
}

impl Remote {
    pub(crate) fn new(runtime: tokio::runtime::Handle, is_background: bool) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            is_background,
            runtime,
            thread: OnceLock::new(),
            running: AtomicUsize::new(NO_SLOT),
            switches: Gauge::default(),
            stuck_at: AtomicU64::new(u64::MAX),
            may_block: AtomicBool::new(false),
            live: Gauge::default(),
            peak: Gauge::default(),
            last_id: Gauge::default(),
            dependent: Gauge::default(),
            records: Mutex::default(),
            timers: Mutex::default(),
            inbox: Mutex::default(),
            has_mail: AtomicBool::new(false),
        })
    }

    /// Has the worker call `f` between coroutines.
    pub(crate) fn call(&self, f: impl FnOnce(&Worker) + Send + 'static) {
        self.send(Message::Call(Box::new(f)));
    }

    fn send(&self, message: Message) {
        let mut inbox = self.inbox.lock();
        inbox.messages.push(message);
        let driver = if self.has_mail.swap(true, Release) { None } else { inbox.driver.clone() };
        drop(inbox);
        if let Some(driver) = driver {
            driver.wake();
        }
    }

    pub(crate) fn set_driver(&self, driver: Option<Waker>) {
        self.inbox.lock().driver = driver;
    }

    pub(crate) fn take_mail(&self) -> Vec<Message> {
        if !self.has_mail.load(Acquire) {
            return Vec::new();
        }
        let mut inbox = self.inbox.lock();
        self.has_mail.store(false, Relaxed);
        mem::take(&mut inbox.messages)
    }

    pub(crate) fn running(&self) -> Option<Arc<Record>> {
        self.records.lock().by_slot.get(self.running.load(Acquire)).cloned()
    }

    pub(crate) fn find(&self, id: Id) -> Option<Arc<Record>> {
        let records = self.records.lock();
        let slot = records.by_id.get(&id).copied().unwrap_or_else(|| self.running.load(Acquire));
        records.by_slot.get(slot).filter(|record| record.id() == Some(id)).cloned()
    }
}

/// The record of a live coroutine on any worker.
pub(crate) fn find(id: Id) -> Option<Arc<Record>> {
    let local = Worker::current().and_then(|worker| worker.remote.find(id));
    local.or_else(|| WORKERS.read().iter().find_map(|remote| remote.find(id)))
}

/// The shared side of a fiber. It describes whichever coroutine the fiber now carries, and is that coroutine's waker.
pub(crate) struct Record {
    pub(crate) worker: Arc<Remote>,
    pub(crate) slot: usize,
    pub(crate) id: AtomicCell<Option<Id>>,
    pub(crate) parent: AtomicCell<Option<Id>>,
    pub(crate) site: AtomicCell<Site>,
    pub(crate) label: AtomicCell<Option<Label>>,
    pub(crate) links: Mutex<Links>,
}

/// What other coroutines attach to a coroutine, or ask of it. `Record::id` is cleared under this lock.
#[derive(Default)]
pub(crate) struct Links {
    pub(crate) context: Option<Context>,
    pub(crate) end: Option<Arc<End>>,
    /// Set while the coroutine is in `yield_`.
    pub(crate) resume: Option<Arc<Event>>,
    /// The coroutines that it waits for with no time limit.
    pub(crate) joining: Vec<Arc<End>>,
}

impl Record {
    pub(crate) fn id(&self) -> Option<Id> {
        self.id.load()
    }

    pub(crate) fn name(&self) -> Option<Name> {
        Some(Name { id: self.id()?, origin: self.label.load().map_or(Origin::Site(self.site.load()), Origin::Label) })
    }

    /// The links of coroutine `id`, unless it has ended.
    pub(crate) fn links_of(&self, id: Id) -> Option<MutexGuard<'_, Links>> {
        let links = self.links.lock();
        (self.id() == Some(id)).then_some(links)
    }

    /// Where the end of coroutine `id` is announced, unless it has ended.
    pub(crate) fn end_of(&self, id: Id) -> Option<Arc<End>> {
        Some(self.links_of(id)?.end.get_or_insert_with(|| End::new(id)).clone())
    }
}

// A waker that outlives its coroutine wakes the fiber's next one, which finds nothing new and waits again.
impl Wake for Record {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        match Worker::current() {
            Some(worker) if worker.remote.id == self.worker.id => worker.schedule(self.slot),
            _ => self.worker.send(Message::Wake(self.slot)),
        }
    }
}
