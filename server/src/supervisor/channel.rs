//! The socket between the supervisor and one child.
//!
//! A supervisor outlives many versions of its program, so messages are JSON, and unknown ones are passed over.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, SystemTime};

use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, Shutdown, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Set for a child, whose standard input is then the channel. That needs no descriptor to be taken by its number.
pub(super) const VARIABLE: &str = "MAY_SWOOLE_SUPERVISED";

#[derive(Serialize, Deserialize)]
pub(super) enum ToChild {
    /// Comes with a listening socket, under the address that it was bound by.
    Socket(String),
    /// Follows the sockets, and comes with the real standard input.
    Begin,
    /// No other child runs processes and cron jobs any more. The last one ran those that were due up to this time.
    RunJobs(SystemTime),
    /// Another child serves, and this one should stop.
    Retire,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToParent {
    /// Comes with a listening socket that the child uses.
    Socket(String),
    /// The child serves, and a stop takes it this long at most.
    Ready(Duration),
    /// The child's jobs have ended, after those that were due up to this time.
    JobsEnded(SystemTime),
    /// The child stops because of a signal, and not because its program has chosen to.
    Signaled,
    Reload,
}

pub(super) struct Channel(pub OwnedFd);

impl Channel {
    pub const TYPE: SocketType = SocketType::SEQPACKET;

    /// The supervisor's end, and the child's.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = rustix::net::socketpair(AddressFamily::UNIX, Self::TYPE, SocketFlags::CLOEXEC, None)?;
        Ok((Self(ours), theirs))
    }

    /// Sending fails only if the other side has ended, which each side learns in another way.
    pub fn send(&self, message: &impl Serialize, attached: Option<BorrowedFd<'_>>) {
        let text = serde_json::to_vec(message).unwrap_or_default();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if attached.is_some() {
            control.push(SendAncillaryMessage::ScmRights(attached.as_slice()));
        }
        _ = retry_on_intr(|| rustix::net::sendmsg(&self.0, &[IoSlice::new(&text)], &mut control, SendFlags::NOSIGNAL));
    }

    /// Blocks for the next message. `None` once the other side has ended.
    pub fn receive<M: DeserializeOwned>(&self) -> Option<(M, Option<OwnedFd>)> {
        loop {
            let (mut text, mut space) = ([0; 4096], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let receive = || {
                rustix::net::recvmsg(
                    self.0.as_fd(),
                    &mut [IoSliceMut::new(&mut text)],
                    &mut control,
                    RecvFlags::CMSG_CLOEXEC,
                )
            };
            let length = retry_on_intr(receive).ok().filter(|received| received.bytes > 0)?.bytes;
            let attached = control.drain().find_map(|item| match item {
                RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
                _ => None,
            });
            if let Ok(message) = serde_json::from_slice(&text[..length]) {
                return Some((message, attached));
            }
        }
    }

    /// Makes `receive` end after the messages that have come.
    pub fn stop_receiving(&self) {
        _ = rustix::net::shutdown(&self.0, Shutdown::Read);
    }
}
