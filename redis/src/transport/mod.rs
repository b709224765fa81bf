//! Opens sockets. The crate could, but it would not tell us when one has closed.

#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    net::{Shutdown, shutdown},
};
use socket2::{SockRef, TcpKeepalive};
pub(crate) use tls::Tls;
use tokio::net::{TcpStream, UnixStream};

use crate::url::Address;

/// Keeps an idle or blocked connection open through a NAT, and ends it within a minute if its peer has vanished.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10)).with_retries(3);

pub(crate) type Stream = Box<dyn redis::aio::AsyncStream + Send + Unpin>;

/// A second descriptor of a stream that the crate has taken over.
pub(crate) struct Socket(OwnedFd);

impl Socket {
    /// Asks the kernel, as the event loop may not have had its turn since the peer left.
    pub fn has_hung_up(&self) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(1)
    }

    pub fn close(&self) {
        let _ = shutdown(&self.0, Shutdown::Both);
    }
}

pub(crate) async fn connect(address: &Address, tls: Option<&Tls>) -> io::Result<(Stream, Socket)> {
    match address {
        Address::Unix(path) => {
            let stream = UnixStream::connect(path).await?;
            let socket = Socket(stream.as_fd().try_clone_to_owned()?);
            Ok((Box::new(stream), socket))
        }
        Address::Tcp(host, port) => {
            let stream = TcpStream::connect((&**host, *port)).await?;
            stream.set_nodelay(true)?;
            SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
            let socket = Socket(stream.as_fd().try_clone_to_owned()?);
            match tls {
                Some(tls) => Ok((tls.secure(stream, host).await?, socket)),
                None => Ok((Box::new(stream), socket)),
            }
        }
    }
}
