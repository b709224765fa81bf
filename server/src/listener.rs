//! A listening socket, for TCP or for a path.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

/// The kernel lowers this to its own maximum.
const BACKLOG: i32 = 65_535;
/// Silence after which the kernel checks that a client's machine is still there.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(300);
/// Stands for either end of a Unix socket.
const NO_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0));

/// The path in an address such as `unix:/run/app.sock`.
pub(crate) fn unix_path(address: &str) -> Option<&Path> {
    address.strip_prefix("unix:").map(Path::new)
}

pub(crate) fn bind(address: &str) -> io::Result<Socket> {
    let socket = match unix_path(address) {
        Some(path) => bind_unix(path)?,
        None => bind_tcp(address)?,
    };
    socket.set_nonblocking(true)?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

fn bind_tcp(address: &str) -> io::Result<Socket> {
    let resolved = address.to_socket_addrs().map_err(|error| match error.kind() {
        io::ErrorKind::InvalidInput => io::Error::other("expected a host and a port, such as 127.0.0.1:9501"),
        _ => error,
    })?;
    let address = resolved.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
    socket.bind(&address.into())?;
    Ok(socket)
}

/// Replaces the file of a socket on which nobody listens any more.
fn bind_unix(path: &Path) -> io::Result<Socket> {
    if path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket())
        && UnixStream::connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    {
        std::fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    Ok(socket)
}

pub(crate) fn local_addr(socket: &Socket) -> io::Result<SocketAddr> {
    Ok(socket.local_addr()?.as_socket().unwrap_or(NO_ADDRESS))
}

/// A listening socket on the current event loop.
pub(crate) enum Listener {
    Tcp(tokio::net::TcpListener),
    Unix(tokio::net::UnixListener),
}

impl Listener {
    pub fn new(socket: Socket) -> io::Result<Self> {
        if socket.local_addr()?.is_unix() {
            tokio::net::UnixListener::from_std(socket.into()).map(Self::Unix)
        } else {
            tokio::net::TcpListener::from_std(socket.into()).map(Self::Tcp)
        }
    }

    /// The next connection, on no event loop yet, and its client's address.
    pub async fn accept(&self) -> io::Result<(OwnedFd, SocketAddr)> {
        match self {
            Self::Tcp(listener) => {
                let (stream, address) = listener.accept().await?;
                Ok((stream.into_std()?.into(), SocketAddr::new(address.ip().to_canonical(), address.port())))
            }
            Self::Unix(listener) => Ok((listener.accept().await?.0.into_std()?.into(), NO_ADDRESS)),
        }
    }
}
