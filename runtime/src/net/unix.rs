use super::{
    methods::{listener, stream},
    socket::Socket,
};
use crate::sched::wait::wait_within;
use std::{
    io,
    os::unix::net::{self, SocketAddr},
    path::Path,
    time::Duration,
};

/// A connection over a Unix socket.
#[derive(Debug)]
pub struct UnixStream(Socket<net::UnixStream>);

/// A Unix socket that accepts connections.
#[derive(Debug)]
pub struct UnixListener(Socket<net::UnixListener>);

impl UnixStream {
    /// Suspends until connected to the socket at `path`.
    pub fn connect(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::connect_within(path.as_ref(), None)
    }

    /// Like [`connect`](Self::connect), but fails with `TimedOut` after `timeout`.
    pub fn connect_timeout(path: impl AsRef<Path>, timeout: Duration) -> io::Result<Self> {
        Self::connect_within(path.as_ref(), Some(timeout))
    }

    fn connect_within(path: &Path, timeout: Option<Duration>) -> io::Result<Self> {
        let connect = async {
            loop {
                match tokio::net::UnixStream::connect(path).await {
                    // The listener's backlog is full, and no event tells when it has room.
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        tokio::time::sleep(Duration::from_millis(1)).await;
                    }
                    done => return done,
                }
            }
        };
        Self::from_std(wait_within(connect, timeout)??.into_std()?)
    }

    /// Two streams that are connected to each other.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (one, other) = net::UnixStream::pair()?;
        Ok((Self::from_std(one)?, Self::from_std(other)?))
    }
}

impl UnixListener {
    /// Creates a socket at `path`, which must not exist. The file stays when the listener is dropped.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::from_std(net::UnixListener::bind(path)?)
    }
}

stream!(UnixStream, net::UnixStream, SocketAddr);
listener!(UnixListener, net::UnixListener, UnixStream, SocketAddr);
