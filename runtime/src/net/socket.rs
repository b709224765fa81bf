//! A socket that follows its caller from one event loop to another.

use crate::{
    sched::{event_loop::loop_id, wait::wait_within},
    sys::{self, StdSocket},
};
use parking_lot::Mutex;
use std::{
    io::{self, ErrorKind::WouldBlock},
    sync::Arc,
    time::Duration,
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    task::coop,
};

type Entry<S> = Arc<AsyncFd<Arc<S>>>;

/// A non-blocking socket, and its entries in the event loops that have waited for it.
#[derive(Debug)]
pub(super) struct Socket<S: StdSocket> {
    pub(super) inner: Arc<S>,
    loops: Mutex<Vec<(u64, Entry<S>)>>,
    pub(super) read_timeout: Mutex<Option<Duration>>,
    pub(super) write_timeout: Mutex<Option<Duration>>,
}

impl<S: StdSocket> Socket<S> {
    pub(super) fn new(inner: S) -> Self {
        Self {
            inner: Arc::new(inner),
            loops: Mutex::default(),
            read_timeout: Mutex::default(),
            write_timeout: Mutex::default(),
        }
    }

    pub(super) fn read<T>(&self, call: impl FnMut(&S) -> io::Result<T>) -> io::Result<T> {
        let timeout = *self.read_timeout.lock();
        wait_within(self.when_ready(Interest::READABLE, call), timeout)?
    }

    pub(super) fn write<T>(&self, call: impl FnMut(&S) -> io::Result<T>) -> io::Result<T> {
        let timeout = *self.write_timeout.lock();
        wait_within(self.when_ready(Interest::WRITABLE, call), timeout)?
    }

    /// Pauses before it reports a failure. Without file descriptors, a retry loop would otherwise starve the worker.
    pub(super) fn accept<T>(&self, timeout: Option<Duration>, call: impl FnMut(&S) -> io::Result<T>) -> io::Result<T> {
        let accepted = wait_within(self.when_ready(Interest::READABLE, call), timeout)?;
        if accepted.is_err() {
            crate::sleep(Duration::from_millis(10))?;
        }
        accepted
    }

    /// As in Swoole, a call that can succeed does not suspend, even if the event loop has not heard of it yet.
    async fn when_ready<T>(&self, interest: Interest, mut call: impl FnMut(&S) -> io::Result<T>) -> io::Result<T> {
        coop::consume_budget().await;
        let entry = self.entry()?;
        let mut tried = false;
        let first = entry.try_io(interest, |_| {
            tried = true;
            call(&self.inner)
        });
        match if tried { first } else { call(&self.inner) } {
            Err(error) if error.kind() == WouldBlock => entry.async_io(interest, |_| call(&self.inner)).await,
            done => done,
        }
    }

    /// The socket's entry in the caller's event loop. The loop that had it before may be busy, or gone.
    fn entry(&self) -> io::Result<Entry<S>> {
        follow(&mut self.loops.lock(), &self.inner).cloned()
    }

    /// As `entry`, without a lock.
    pub(super) fn entry_mut(&mut self) -> io::Result<&Entry<S>> {
        follow(self.loops.get_mut(), &self.inner)
    }
}

fn follow<'a, S: StdSocket>(loops: &'a mut Vec<(u64, Entry<S>)>, socket: &Arc<S>) -> io::Result<&'a Entry<S>> {
    let id = loop_id();
    if let Some(position) = loops.iter().position(|(other, _)| *other == id) {
        return Ok(&loops[position].1);
    }
    // A loop in which nobody waits for the socket would be woken for nothing.
    loops.retain(|(_, entry)| Arc::strong_count(entry) > 1);
    Ok(&loops.push_mut((id, Arc::new(sys::register(socket.clone())?))).1)
}
