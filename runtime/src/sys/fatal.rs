use std::{
    fmt,
    io::{Cursor, Write},
    process,
};

/// Prints `message` if it can, and aborts. It does not lock, allocate or panic, so a signal handler may call it.
#[cold]
pub(crate) fn fatal(message: fmt::Arguments<'_>) -> ! {
    let mut line = Cursor::new([0; 512]);
    let _ = writeln!(line, "may_swoole: fatal: {message}");
    let _ = rustix::io::write(rustix::stdio::stderr(), &line.get_ref()[..line.position() as usize]);
    process::abort()
}
