//! The methods that TCP and Unix sockets have in common.

/// Implements the stream methods and traits for a newtype of `Socket<$std>`.
macro_rules! stream {
    ($stream:ident, $std:ty, $address:ty) => {
        impl $stream {
            /// Takes over a connected socket, and makes it non-blocking.
            pub fn from_std(stream: $std) -> io::Result<Self> {
                stream.set_nonblocking(true)?;
                Ok(Self(Socket::new(stream)))
            }

            /// Sets how long each read may wait before it fails with `TimedOut`. The default, `None`, is no limit.
            pub fn set_read_timeout(&self, timeout: Option<Duration>) {
                *self.0.read_timeout.lock() = timeout;
            }

            /// Sets how long each write may wait before it fails with `TimedOut`. The default, `None`, is no limit.
            pub fn set_write_timeout(&self, timeout: Option<Duration>) {
                *self.0.write_timeout.lock() = timeout;
            }

            /// Closes one direction or both. A read that is waiting then sees the end of the stream.
            pub fn shutdown(&self, how: std::net::Shutdown) -> io::Result<()> {
                self.0.inner.shutdown(how)
            }

            /// The address of this end.
            pub fn local_addr(&self) -> io::Result<$address> {
                self.0.inner.local_addr()
            }

            /// The address of the other end.
            pub fn peer_addr(&self) -> io::Result<$address> {
                self.0.inner.peer_addr()
            }
        }

        impl std::os::fd::AsFd for $stream {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.0.inner.as_fd()
            }
        }

        stream!(@io $stream);
        stream!(@io &$stream);
    };
    (@io $stream:ty) => {
        /// Suspends until there is something to read.
        impl io::Read for $stream {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.0.read(|mut stream| stream.read(buffer))
            }
        }

        /// Suspends until there is room to write.
        impl io::Write for $stream {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0.write(|mut stream| stream.write(bytes))
            }

            fn write_vectored(&mut self, slices: &[io::IoSlice<'_>]) -> io::Result<usize> {
                self.0.write(|mut stream| stream.write_vectored(slices))
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
    };
}

/// Implements the listener methods and traits for a newtype of `Socket<$std>`.
macro_rules! listener {
    ($listener:ident, $std:ty, $stream:ident, $address:ty) => {
        impl $listener {
            /// Takes over a listening socket, and makes it non-blocking.
            pub fn from_std(listener: $std) -> io::Result<Self> {
                listener.set_nonblocking(true)?;
                Ok(Self(Socket::new(listener)))
            }

            /// Suspends until a peer connects.
            pub fn accept(&self) -> io::Result<($stream, $address)> {
                self.accept_within(None)
            }

            /// Like [`accept`](Self::accept), but fails with `TimedOut` after `timeout`.
            pub fn accept_timeout(&self, timeout: Duration) -> io::Result<($stream, $address)> {
                self.accept_within(Some(timeout))
            }

            fn accept_within(&self, timeout: Option<Duration>) -> io::Result<($stream, $address)> {
                let (stream, address) = self.0.accept(timeout, <$std>::accept)?;
                Ok(($stream::from_std(stream)?, address))
            }

            /// The address that it listens on.
            pub fn local_addr(&self) -> io::Result<$address> {
                self.0.inner.local_addr()
            }
        }

        impl std::os::fd::AsFd for $listener {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.0.inner.as_fd()
            }
        }
    };
}

pub(super) use {listener, stream};
