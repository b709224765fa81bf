//! TCP and Unix sockets with `std::io::{Read, Write}`, whose waits suspend only the caller.
//!
//! They work wherever [`wait`](crate::wait) does, and may move between workers and threads. `&TcpStream` reads and
//! writes too, so one coroutine can read while another writes. A wait that fails gives an `io::Error` around the
//! runtime's [`Error`](crate::Error), and leaves the socket usable.

pub(crate) mod async_stream;
mod methods;
mod socket;
mod tcp;
mod unix;

pub use tcp::{TcpListener, TcpStream};
pub use tokio::net::ToSocketAddrs;
pub use unix::{UnixListener, UnixStream};
