use std::fmt;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;

use bytes::Bytes;
use may_swoole_runtime::net::TcpStream;
use may_swoole_runtime::{self as co, Lock};

use super::framing::{Framing, Packets};
use crate::listener::unix_path;

/// Swoole's `Coroutine\Client`: a TCP connection that reads whole packets. Dropping it closes it.
///
/// Every call suspends only the caller, and `co::timeout` limits it. Coroutines may share a client: one can wait in
/// `recv` while others `send`.
pub struct TcpClient {
    stream: TcpStream,
    input: Lock<Packets>,
    output: Lock<()>,
}

impl TcpClient {
    /// Connects to an address such as `"127.0.0.1:9502"` or `"unix:/run/app.sock"`.
    pub fn connect(address: impl ToString, framing: Framing) -> io::Result<Self> {
        framing.validate().map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        let address = address.to_string();
        let stream = match unix_path(&address) {
            // Both kinds of socket are read, written and shut down by the same system calls.
            Some(path) => {
                let socket = co::wait(tokio::net::UnixStream::connect(path))??.into_std()?;
                TcpStream::from_std(OwnedFd::from(socket).into())?
            }
            None => {
                let stream = TcpStream::connect(address)?;
                stream.set_nodelay(true)?;
                stream
            }
        };
        Ok(Self { stream, input: Lock::new(Packets::new(&framing)), output: Lock::new(()) })
    }

    /// Sends bytes as they are: add the framing yourself, or with [`Framing::pack`].
    ///
    /// A call that fails or is canceled ends the sending side, so that nothing follows half a packet.
    pub fn send(&self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        let _turn = self.output.lock()?;
        let unfinished = scopeguard::guard((), |()| _ = self.stream.shutdown(Shutdown::Write));
        (&self.stream).write_all(bytes.as_ref())?;
        scopeguard::ScopeGuard::into_inner(unfinished);
        Ok(())
    }

    /// The next packet, or `None` once the server has closed. A canceled call loses nothing.
    ///
    /// # Errors
    /// `InvalidData` for a packet over the framing's limit, which closes the connection, and `UnexpectedEof` if the
    /// server closes within a packet.
    pub fn recv(&self) -> io::Result<Option<Bytes>> {
        let mut packets = self.input.lock()?;
        loop {
            if let Some(packet) = packets.next().inspect_err(|_| self.close())? {
                return Ok(Some(packet));
            }
            match self.read_into(&mut packets)? {
                0 if packets.is_partial() => {
                    return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection closed within a packet"));
                }
                0 => return Ok(None),
                count => packets.did_read(count),
            }
        }
    }

    fn read_into(&self, packets: &mut Packets) -> io::Result<usize> {
        let (buffer, size) = packets.room();
        let start = buffer.len();
        buffer.resize(start + size, 0);
        // A guard, because a canceled read may unwind.
        let mut filled = scopeguard::guard((buffer, 0), |(buffer, count)| buffer.truncate(start + count));
        filled.1 = (&self.stream).read(&mut filled.0[start..])?;
        Ok(filled.1)
    }

    /// Closes the connection, which also ends a `recv` that is waiting.
    pub fn close(&self) {
        _ = self.stream.shutdown(Shutdown::Both);
    }
}

impl fmt::Debug for TcpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TcpClient").field("stream", &self.stream).finish_non_exhaustive()
    }
}
