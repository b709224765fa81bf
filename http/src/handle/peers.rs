//! The WebSocket connections of all workers, and the rooms that they are in.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::RwLock;

use super::peer::Peer;
use crate::ConnectionId;

/// A connection is here until its close callback has ended, so that the callback can still ask about it.
#[derive(Default)]
pub(crate) struct Peers(RwLock<Directory>);

#[derive(Default)]
struct Directory {
    by_id: BTreeMap<ConnectionId, Listed>,
    /// No room is empty.
    rooms: HashMap<String, BTreeMap<ConnectionId, Arc<Peer>>>,
}

struct Listed {
    peer: Arc<Peer>,
    rooms: BTreeSet<String>,
}

impl Peers {
    pub fn add(&self, peer: Arc<Peer>) {
        self.0.write().by_id.insert(peer.id, Listed { peer, rooms: BTreeSet::new() });
    }

    pub fn remove(&self, id: ConnectionId) {
        let mut directory = self.0.write();
        let listed = directory.by_id.remove(&id);
        listed.iter().flat_map(|listed| &listed.rooms).for_each(|room| directory.unseat(id, room));
        // The connection's value is the application's, and its `Drop` may call the server.
        drop(directory);
    }

    pub fn get(&self, id: ConnectionId) -> Option<Arc<Peer>> {
        Some(self.0.read().by_id.get(&id)?.peer.clone())
    }

    pub fn all(&self) -> Vec<Arc<Peer>> {
        open(self.0.read().by_id.values().map(|listed| &listed.peer))
    }

    pub fn in_room(&self, room: &str) -> Vec<Arc<Peer>> {
        self.0.read().rooms.get(room).map_or_default(|members| open(members.values()))
    }

    pub fn rooms_of(&self, id: ConnectionId) -> Vec<String> {
        self.0.read().by_id.get(&id).map_or_default(|listed| listed.rooms.iter().cloned().collect())
    }

    /// Returns whether the connection is open.
    pub fn join(&self, id: ConnectionId, room: &str) -> bool {
        let Directory { by_id, rooms } = &mut *self.0.write();
        let Some(listed) = by_id.get_mut(&id).filter(|listed| listed.peer.is_open()) else { return false };
        listed.rooms.insert(room.into());
        rooms.entry(room.into()).or_default().insert(id, listed.peer.clone());
        true
    }

    pub fn leave(&self, id: ConnectionId, room: &str) {
        let mut directory = self.0.write();
        if directory.by_id.get_mut(&id).is_some_and(|listed| listed.rooms.remove(room)) {
            directory.unseat(id, room);
        }
    }
}

impl Directory {
    fn unseat(&mut self, id: ConnectionId, room: &str) {
        let Some(members) = self.rooms.get_mut(room) else { return };
        members.remove(&id);
        if members.is_empty() {
            self.rooms.remove(room);
        }
    }
}

fn open<'a>(peers: impl Iterator<Item = &'a Arc<Peer>>) -> Vec<Arc<Peer>> {
    peers.filter(|peer| peer.is_open()).cloned().collect()
}
