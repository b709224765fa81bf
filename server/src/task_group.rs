//! The tasks that one connection has caused. A stop keeps the connection open for them, because they may answer it.

use std::iter::successors;

use may_swoole_runtime as co;
use tokio::sync::watch;

/// Each unfinished task holds a receiver of this channel. It is `None` on a server without task workers.
#[derive(Clone)]
pub struct TaskGroup(Option<watch::Sender<()>>);

/// A task's place in its group.
pub(crate) struct Member {
    pub group: TaskGroup,
    _counted: Option<watch::Receiver<()>>,
}

impl TaskGroup {
    pub(crate) fn new(has_task_workers: bool) -> Self {
        Self(has_task_workers.then(|| watch::Sender::new(())))
    }

    /// The group that the calling coroutine, or else its nearest ancestor, has entered.
    pub(crate) fn current() -> Option<Self> {
        let ancestors = successors(co::parent_id(), |id| co::parent_id_of(*id)).filter_map(co::context_of);
        co::context().into_iter().chain(ancestors).find_map(|context| context.get::<Self>()).map(|it| (*it).clone())
    }

    /// From now on, the tasks that the calling coroutine and its children queue belong to this group.
    pub fn enter(&self) {
        if self.0.is_some()
            && let Some(context) = co::context()
        {
            context.insert(self.clone());
        }
    }

    pub(crate) fn add_member(&self) -> Member {
        Member { group: self.clone(), _counted: self.0.as_ref().map(watch::Sender::subscribe) }
    }

    /// Ends when none of the group's tasks is waiting or running, finish callbacks included.
    pub async fn finished(&self) {
        if let Some(members) = &self.0 {
            members.closed().await;
        }
    }
}
