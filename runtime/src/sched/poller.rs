//! Readiness of descriptors that other code owns.
//!
//! Such a descriptor may be closed and its number reused unseen, which tokio's registrations cannot bear. Here each wait
//! arms a one-shot entry, so an entry that is left behind costs one needless wake at most.

use crate::sys;
use rustc_hash::FxHashMap;
use rustix::{
    buffer::spare_capacity,
    event::{
        Timespec,
        epoll::{self, CreateFlags, Event, EventData, EventFlags},
    },
    io::Errno,
};
use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd},
    sync::Arc,
    task::{Context, Poll},
};
use tokio::io::unix::AsyncFd;

const EVENTS_PER_CALL: usize = 128;

pub(crate) struct Poller {
    epoll: AsyncFd<Arc<OwnedFd>>,
    /// For each descriptor, the slots of the coroutines that wait for it, and for what.
    waiters: FxHashMap<RawFd, Vec<(usize, EventFlags)>>,
    events: Vec<Event>,
}

impl Poller {
    pub(crate) fn new() -> io::Result<Self> {
        let epoll = sys::register(Arc::new(epoll::create(CreateFlags::CLOEXEC)?))?;
        Ok(Self { epoll, waiters: FxHashMap::default(), events: Vec::with_capacity(EVENTS_PER_CALL) })
    }

    /// Has the coroutine in `slot` woken once `fd` is ready for `interest`, or for that of another waiter.
    pub(crate) fn watch(&mut self, fd: BorrowedFd<'_>, interest: EventFlags, slot: usize) -> io::Result<()> {
        let waiters = self.waiters.entry(fd.as_raw_fd()).or_default();
        waiters.push((slot, interest));
        let flags = waiters.iter().fold(EventFlags::ONESHOT, |flags, (_, interest)| flags | *interest);
        let data = EventData::new_u64(fd.as_raw_fd() as u64);
        match epoll::modify(&self.epoll, fd, data, flags) {
            Err(Errno::NOENT) => Ok(epoll::add(&self.epoll, fd, data, flags)?),
            done => Ok(done?),
        }
    }

    pub(crate) fn is_watching(&self, fd: RawFd, slot: usize) -> bool {
        self.waiters.get(&fd).is_some_and(|waiters| waiters.iter().any(|(other, _)| *other == slot))
    }

    pub(crate) fn forget(&mut self, fd: RawFd, slot: usize) {
        if let Some(waiters) = self.waiters.get_mut(&fd) {
            waiters.retain(|(other, _)| *other != slot);
        }
    }

    /// Calls `wake` with the slot of each coroutine whose descriptor is ready.
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, mut wake: impl FnMut(usize)) {
        while let Poll::Ready(Ok(mut ready)) = self.epoll.poll_read_ready(cx) {
            let found = epoll::wait(&self.epoll, spare_capacity(&mut self.events), Some(&Timespec::default()));
            if found.is_ok_and(|count| count < EVENTS_PER_CALL) {
                ready.clear_ready();
            }
            for event in self.events.drain(..) {
                if let Some(waiters) = self.waiters.get_mut(&(event.data.u64() as RawFd)) {
                    waiters.drain(..).for_each(|(slot, _)| wake(slot));
                }
            }
        }
    }
}
