//! A folder and processes that cannot outlive this process, however it ends.
//!
//! The kernel closes a dead process's pipes, so small `sh` scripts wait for that and clean up. They run in process
//! groups of their own, where Ctrl-C does not reach them.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, PipeWriter};
use std::os::unix::{fs::PermissionsExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};

const REMOVE_FOLDER_AT_EOF: &str = r#"trap '' HUP INT TERM; cat; rm -rf -- "$1""#;
const KILL_GROUP_AT_EOF: &str =
    r#"exec 3<&0; (trap '' HUP INT TERM; read -r _ <&3; kill -9 0) & exec "$@" </dev/null 3<&-"#;

pub(crate) struct Sandbox {
    folder: PathBuf,
    janitor: Child,
    /// Also the standard output of every [`Process`], so that the folder goes only after they have.
    in_use: Option<PipeWriter>,
}

impl Sandbox {
    pub(crate) fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("may_swoole-testdb-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let (reader, writer) = io::pipe()?;
        let janitor = shell(REMOVE_FOLDER_AT_EOF)
            .arg(folder.path())
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { folder: folder.keep(), janitor, in_use: Some(writer) })
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn spawn(&self, program: &Path, args: &[impl AsRef<OsStr>]) -> io::Result<Process> {
        let in_use = self.in_use.as_ref().expect("taken only in drop");
        let mut child = shell(KILL_GROUP_AT_EOF)
            .arg(program)
            .args(args)
            .stdin(Stdio::piped())
            .stdout(in_use.try_clone()?)
            .stderr(File::create(self.folder.join("log"))?)
            .spawn()?;
        Ok(Process { lifeline: child.stdin.take(), child })
    }

    /// The standard error of the latest process.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join("log")).unwrap_or_default()).into_owned()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.in_use = None;
        let _ = self.janitor.wait();
    }
}

/// Killed with all its children when dropped. Drop it before its [`Sandbox`], which waits for it.
pub(crate) struct Process {
    child: Child,
    lifeline: Option<ChildStdin>,
}

impl Process {
    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn wait(mut self) -> io::Result<ExitStatus> {
        self.child.wait()
    }

    pub(crate) fn has_ended(&mut self) -> io::Result<bool> {
        Ok(self.child.try_wait()?.is_some())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.lifeline = None;
        let _ = self.child.wait();
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "may_swoole-testdb"]).process_group(0);
    command
}
