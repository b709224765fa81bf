//! The servers behind one pool: a primary, and any replicas.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{manager::Server, shared::Lanes};

/// Methods take the index of a replica, or `None` for the primary.
pub(crate) struct Servers {
    primary: (Server, Lanes),
    replicas: Vec<(Server, Lanes)>,
    next_replica: AtomicUsize,
}

impl Servers {
    pub fn new(primary: Server, replicas: Vec<Server>) -> Self {
        replicas.iter().for_each(Server::note_fallback);
        let replicas = replicas.into_iter().map(|replica| (replica, Lanes::default())).collect();
        Self { primary: (primary, Lanes::default()), replicas, next_replica: 0.into() }
    }

    pub fn primary(&self) -> &Server {
        &self.primary.0
    }

    pub fn server(&self, replica: Option<usize>) -> &Server {
        &replica.map_or(&self.primary, |index| &self.replicas[index]).0
    }

    pub fn lanes(&self, replica: Option<usize>) -> &Lanes {
        &replica.map_or(&self.primary, |index| &self.replicas[index]).1
    }

    /// The next replica in turn that is not known to be down.
    pub fn pick_replica(&self) -> Option<usize> {
        let live: Vec<usize> = (0..self.replicas.len()).filter(|index| !self.replicas[*index].0.is_down()).collect();
        (!live.is_empty()).then(|| live[self.next_replica.fetch_add(1, Relaxed) % live.len()])
    }

    /// The primary comes first.
    pub fn iter(&self) -> impl Iterator<Item = &Server> {
        std::iter::once(&self.primary).chain(&self.replicas).map(|(server, _)| server)
    }
}
