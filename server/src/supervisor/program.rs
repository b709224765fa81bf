//! Starting this program again.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Pid;

use super::channel::VARIABLE;

pub(super) struct Program {
    /// As it was given, because a deployment may repoint a link in it. `current_exe` has links resolved.
    pub path: PathBuf,
    variables: Vec<(OsString, OsString)>,
}

impl Program {
    pub fn this(variables: Vec<(OsString, OsString)>) -> io::Result<Self> {
        let path = std::path::absolute(OsStr::from_bytes(rustix::param::linux_execfn().to_bytes()))?;
        Ok(Self { path, variables })
    }

    /// Starts `binary`, or else the one that is now on disk. Returns the process and the binary that it runs.
    pub fn start(&self, binary: Option<&File>, channel: OwnedFd) -> io::Result<(Pid, File)> {
        let binary = binary.map_or_else(|| File::open(&self.path), File::try_clone)?;
        let replaced = PathBuf::from(format!("/proc/self/fd/{}", binary.as_raw_fd()));
        let mut command = Command::new(if is_at(&binary, &self.path) { &self.path } else { &replaced });
        let mut arguments = std::env::args_os();
        command.arg0(arguments.next().unwrap_or_default()).args(arguments);
        command.envs(self.variables.iter().cloned()).env(VARIABLE, "1").stdin(channel);
        let child = command.spawn()?;
        Ok((Pid::from_child(&child), binary))
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    let identity =
        |metadata: io::Result<std::fs::Metadata>| metadata.ok().map(|metadata| (metadata.dev(), metadata.ino()));
    identity(file.metadata()) == identity(path.metadata())
}
