use super::{
    ToSocketAddrs,
    methods::{listener, stream},
    socket::Socket,
};
use crate::sched::wait::{wait, wait_within};
use std::{io, net::SocketAddr, time::Duration};

/// A TCP connection.
#[derive(Debug)]
pub struct TcpStream(Socket<std::net::TcpStream>);

/// A TCP socket that accepts connections.
#[derive(Debug)]
pub struct TcpListener(Socket<std::net::TcpListener>);

impl TcpStream {
    /// Suspends until connected. A name is resolved off the worker, and each of its addresses is tried.
    pub fn connect(address: impl ToSocketAddrs) -> io::Result<Self> {
        Self::connect_within(address, None)
    }

    /// Like [`connect`](Self::connect), but fails with `TimedOut` after `timeout`, resolving included.
    pub fn connect_timeout(address: impl ToSocketAddrs, timeout: Duration) -> io::Result<Self> {
        Self::connect_within(address, Some(timeout))
    }

    fn connect_within(address: impl ToSocketAddrs, timeout: Option<Duration>) -> io::Result<Self> {
        Self::from_std(wait_within(tokio::net::TcpStream::connect(address), timeout)??.into_std()?)
    }

    /// Sets `TCP_NODELAY`, which sends small writes at once.
    pub fn set_nodelay(&self, nodelay: bool) -> io::Result<()> {
        self.0.inner.set_nodelay(nodelay)
    }
}

impl TcpListener {
    /// Listens on `address`, or fails if it is in use. Suspends only to resolve a name.
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        Self::from_std(wait(tokio::net::TcpListener::bind(address))??.into_std()?)
    }
}

stream!(TcpStream, std::net::TcpStream, SocketAddr);
listener!(TcpListener, std::net::TcpListener, TcpStream, SocketAddr);
