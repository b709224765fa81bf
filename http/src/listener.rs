//! The listening socket. One thread accepts and deals out connections, because the kernel's own sharing is uneven
//! and would let a second server bind the same port.

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use may_swoole_runtime::host;
use socket2::{Domain, Socket, TcpKeepalive, Type};
use tokio::sync::mpsc::UnboundedSender;

use crate::ServerHandle;
use crate::worker::{Accepted, Counted};

/// The kernel lowers this to its own maximum.
const BACKLOG: i32 = 65_535;
/// The pause after a failed accept, which leaves the connection queued and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// Silence after which the kernel checks that a client's machine is still there.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(300);

pub(crate) fn bind(address: &str) -> io::Result<(TcpListener, SocketAddr)> {
    let resolved = address.to_socket_addrs().map_err(|error| match error.kind() {
        io::ErrorKind::InvalidInput => io::Error::other("expected a host and a port, such as 127.0.0.1:9501"),
        _ => error,
    })?;
    let address = resolved.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    let listener = TcpListener::from(socket);
    let local_addr = listener.local_addr()?;
    Ok((listener, local_addr))
}

/// Gives each new connection to the worker that has the fewest. Never returns.
pub(crate) async fn accept(
    listener: tokio::net::TcpListener,
    server: &ServerHandle,
    inboxes: Vec<UnboundedSender<Accepted>>,
) {
    let shared = &server.0;
    let mut warnings = Warnings::default();
    let mut last = 0;
    loop {
        let accepted = listener.accept().await.and_then(|(stream, address)| Ok((stream.into_std()?, address)));
        let (stream, address) = match accepted {
            Ok(accepted) => accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(error) => {
                warnings.warn(format_args!("cannot accept a connection, and will keep trying: {error}"));
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let load = |worker: usize| shared.workers[worker].connections.load(Relaxed);
        let limit = shared.settings.max_connections;
        if (0..inboxes.len()).map(load).sum::<usize>() >= limit {
            shared.refused.fetch_add(1, Relaxed);
            warnings.warn(format_args!("closing new connections: max_connections ({limit}) is reached"));
            continue;
        }
        // Ties go round the workers.
        let turn = (1..=inboxes.len()).map(|step| (last + step) % inboxes.len());
        last = turn.min_by_key(|&worker| load(worker)).unwrap_or(0);
        shared.accepted.fetch_add(1, Relaxed);
        let remote_addr = SocketAddr::new(address.ip().to_canonical(), address.port());
        _ = inboxes[last].send(Accepted { stream, remote_addr, counted: Counted::new(&shared.workers[last]) });
    }
}

/// Keeps an overload from flooding the log.
#[derive(Default)]
struct Warnings(Option<Instant>);

impl Warnings {
    fn warn(&mut self, message: std::fmt::Arguments<'_>) {
        if self.0.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            self.0 = Some(Instant::now());
            host::warn(message);
        }
    }
}
