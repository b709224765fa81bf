//! Opens the socket of a connection.

use std::{io, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use may_swoole_runtime::host::AsyncStream;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream, lookup_host},
};

use crate::url::Address;

const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));
/// The head start that each candidate address gets over the next.
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) async fn connect(address: &Address) -> io::Result<AsyncStream> {
    match address {
        Address::Unix(path) => Ok(AsyncStream::new(UnixStream::connect(path).await?.into_std()?)),
        Address::Tcp { host, port } => {
            let attempts = lookup_host((host.as_str(), *port)).await?.map(TcpStream::connect);
            let stream = first_success(attempts)
                .await
                .map_err(|errors| errors.into_iter().next().unwrap_or(io::ErrorKind::AddrNotAvailable.into()))?;
            stream.set_nodelay(true)?;
            SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
            Ok(AsyncStream::new(stream.into_std()?))
        }
    }
}

/// A byte stream over a socket: the socket itself, or TLS.
pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Unpin {
    fn socket(&self) -> &AsyncStream;
}

impl Transport for AsyncStream {
    fn socket(&self) -> &AsyncStream {
        self
    }
}

/// Starts each attempt when the one before has failed or is slow, so that a silent address cannot use up the time.
pub(crate) async fn first_success<T, E>(
    attempts: impl IntoIterator<Item = impl Future<Output = Result<T, E>>>,
) -> Result<T, Vec<E>> {
    let mut attempts = attempts.into_iter();
    let (mut running, mut errors) = (FuturesUnordered::new(), Vec::new());
    loop {
        running.extend(attempts.next());
        match tokio::time::timeout(HEAD_START, running.next()).await {
            Ok(Some(Ok(value))) => return Ok(value),
            Ok(Some(Err(error))) => errors.push(error),
            Ok(None) => return Err(errors),
            Err(_slow) => {}
        }
    }
}
