//! The tasks that have been accepted and have not finished.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::sync::Arc;

use may_swoole_runtime::host;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::task_group::{Member, TaskGroup};
use crate::{Error, ErrorKind, Result};

pub(crate) type Name = Cow<'static, str>;
pub(crate) type Work = Box<dyn FnOnce(Ticket) + Send>;

pub(crate) struct TaskQueue {
    capacity: usize,
    state: Mutex<State>,
    pushed: Notify,
}

#[derive(Default)]
struct State {
    /// Oldest first, so these are the highest ids below `next_id`.
    waiting: VecDeque<(Name, Option<Member>, Work)>,
    /// Tasks that have begun, until their finish callback has ended too.
    running: BTreeMap<u64, Name>,
    next_id: u64,
    is_closed: bool,
}

impl State {
    fn first_waiting_id(&self) -> u64 {
        self.next_id - self.waiting.len() as u64
    }
}

impl TaskQueue {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default(), pushed: Notify::new() }
    }

    /// Takes all of `works` or none, and returns the id of the first.
    pub fn push(&self, name: &Name, works: impl IntoIterator<Item = Work, IntoIter: ExactSizeIterator>) -> Result<u64> {
        let works = works.into_iter();
        let (count, group) = (works.len(), TaskGroup::current());
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(Error::new(
                ErrorKind::Stopping,
                format_args!("task {name} is refused: the server has stopped"),
            ));
        }
        if state.waiting.len() + count > self.capacity {
            let (waiting, capacity) = (state.waiting.len(), self.capacity);
            let cause =
                format_args!("{waiting} tasks are waiting, and {count} more would pass task_queue_size ({capacity})");
            return Err(Error::new(ErrorKind::Full, format_args!("task {name} is refused: {cause}")));
        }
        let first_id = state.next_id;
        state.next_id += count as u64;
        state.waiting.extend(works.map(|work| (name.clone(), group.as_ref().map(TaskGroup::add_member), work)));
        drop(state);
        (0..count).for_each(|_| self.pushed.notify_one());
        Ok(first_id)
    }

    /// Waits for the oldest task.
    pub async fn pop(self: &Arc<Self>) -> (Ticket, Work) {
        loop {
            if let Some(task) = self.try_pop() {
                return task;
            }
            let mut pushed = pin!(self.pushed.notified());
            // `Notify` remembers one push at most, so a worker must be in line before it looks for the last time.
            pushed.as_mut().enable();
            match self.try_pop() {
                Some(task) => return task,
                None => pushed.await,
            }
        }
    }

    fn try_pop(self: &Arc<Self>) -> Option<(Ticket, Work)> {
        let mut state = self.state.lock();
        let id = state.first_waiting_id();
        let (name, member, work) = state.waiting.pop_front()?;
        state.running.insert(id, name.clone());
        Some((Ticket { queue: self.clone(), id, name, member, is_finished: false }, work))
    }

    /// How many tasks are waiting or running.
    pub fn unfinished(&self) -> usize {
        let state = self.state.lock();
        state.waiting.len() + state.running.len()
    }

    /// Refuses further tasks, drops those that wait, and names in the log all that have not finished.
    pub fn close(&self) {
        let state = std::mem::replace(&mut *self.state.lock(), State { is_closed: true, ..State::default() });
        for (id, name) in &state.running {
            host::warn(format_args!("task {name} (id {id}) had not finished when the server stopped"));
        }
        for (id, (name, ..)) in (state.first_waiting_id()..).zip(&state.waiting) {
            host::warn(format_args!("task {name} (id {id}) had not begun when the server stopped, and will not run"));
        }
    }
}

/// A running task's entry in the queue. Dropping it unfinished logs the task as lost.
pub(crate) struct Ticket {
    queue: Arc<TaskQueue>,
    pub id: u64,
    pub name: Name,
    member: Option<Member>,
    is_finished: bool,
}

impl Ticket {
    /// Puts the tasks that the calling coroutine queues into this task's group.
    pub fn enter_group(&self) {
        if let Some(member) = &self.member {
            member.group.enter();
        }
    }

    pub fn finish(mut self) {
        self.is_finished = true;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let was_running = self.queue.state.lock().running.remove(&self.id).is_some();
        if was_running && !self.is_finished {
            let Self { name, id, .. } = self;
            host::warn(format_args!("task {name} (id {id}) or its finish callback found no coroutine to run in"));
        }
    }
}
