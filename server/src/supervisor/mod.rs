//! Reload and recovery from crashes: the started process keeps the sockets, and runs the program as its child.

mod channel;
pub(crate) mod child;
mod parent;
mod program;

use std::ffi::OsString;
use std::io;

use may_swoole_runtime::host;

/// Makes the started process a supervisor, which runs this program as its child. Call it first in `main`.
///
/// It returns only in the child, so the rest of `main` runs anew at each reload and after each crash. The supervisor
/// exits when the server does, with its exit code.
pub fn supervise() {
    if !is_supervised() {
        std::process::exit(match Supervisor::new().run() {
            Ok(code) => code.into(),
            Err(error) => {
                host::warn(format_args!("the supervisor cannot run: {error}"));
                1
            }
        });
    }
}

/// Whether this process is the child of a supervisor.
pub fn is_supervised() -> bool {
    child::get().is_some()
}

/// Tells the supervisor, if there is one, that this process serves. A server's `start` and `wait` call it.
///
/// Call it yourself only in a program that serves by other means. That program is stopped by SIGTERM.
pub fn report_ready() {
    if let Some(child) = child::get() {
        child.report_ready(parent::PATIENCE);
    }
}

/// What [`supervise`] runs, for a program whose supervisor must keep something of its own across reloads.
#[derive(Default)]
#[must_use = "a supervisor does nothing until `run`"]
pub struct Supervisor {
    variables: Vec<(OsString, OsString)>,
}

impl Supervisor {
    /// A supervisor for this program. Make one only where [`is_supervised`] is false.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets an environment variable for each child.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Blocks until the server has stopped for good, and returns its exit code.
    ///
    /// It takes over the process's signals, and collects every child process that ends, as pid 1 must.
    pub fn run(self) -> io::Result<u8> {
        if is_supervised() {
            return Err(io::Error::other("this process has a supervisor already"));
        }
        parent::run(program::Program::this(self.variables)?)
    }
}
