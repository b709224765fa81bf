//! The supervised side.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rustix::process::{Signal, getpid, kill_process};
use socket2::Socket;
use tokio::sync::SetOnce;

use super::channel::{Channel, ToChild, ToParent, VARIABLE};

pub(crate) struct Child {
    channel: Channel,
    /// The sockets of the last child that this one has not asked for yet.
    inherited: Mutex<Vec<(String, OwnedFd)>>,
    jobs_since: SetOnce<SystemTime>,
    is_retired: AtomicBool,
}

/// This process's tie to its supervisor, if it has one.
pub(crate) fn get() -> Option<&'static Child> {
    static CHILD: LazyLock<Option<Arc<Child>>> = LazyLock::new(|| {
        // A program that the server runs inherits the variable, but not the channel.
        let is_child =
            std::env::var_os(VARIABLE).is_some() && rustix::net::sockopt::socket_type(io::stdin()) == Ok(Channel::TYPE);
        is_child.then(|| Child::attach().expect("cannot reach the supervisor"))
    });
    CHILD.as_deref()
}

/// A binary that has been replaced on disk is started by a descriptor, whose number `ps` would show as the name.
fn restore_name() {
    if rustix::param::linux_execfn().to_bytes().starts_with(b"/proc/self/fd/")
        && let Some(path) = std::env::args_os().next()
        && let Some(name) = Path::new(&path).file_name()
    {
        _ = std::fs::write("/proc/self/comm", name.as_bytes());
    }
}

impl Child {
    fn attach() -> io::Result<Arc<Self>> {
        // In the supervisor's group, Ctrl-C would come twice: from the terminal, and passed on. In another group of
        // the same session, reading the terminal would suspend the whole process.
        _ = rustix::process::setsid();
        restore_name();
        let channel = Channel(io::stdin().as_fd().try_clone_to_owned()?);
        let mut inherited = Vec::new();
        loop {
            match channel.receive().ok_or(io::ErrorKind::UnexpectedEof)? {
                (ToChild::Socket(address), Some(socket)) => inherited.push((address, socket)),
                (ToChild::Begin, Some(input)) => break rustix::stdio::dup2_stdin(input)?,
                _ => return Err(io::ErrorKind::InvalidData.into()),
            }
        }
        let child = Arc::new(Self {
            channel,
            inherited: Mutex::new(inherited),
            jobs_since: SetOnce::new(),
            is_retired: AtomicBool::new(false),
        });
        let listening = child.clone();
        std::thread::Builder::new().name("supervised".into()).spawn(move || listening.listen())?;
        Ok(child)
    }

    fn listen(&self) {
        while let Some((message, _)) = self.channel.receive() {
            match message {
                ToChild::RunJobs(since) => _ = self.jobs_since.set(since),
                ToChild::Retire => {
                    self.is_retired.store(true, SeqCst);
                    _ = kill_process(getpid(), Signal::TERM);
                }
                ToChild::Socket(_) | ToChild::Begin => {}
            }
        }
        // The supervisor was killed, and nothing else would ever stop this process.
        _ = kill_process(getpid(), Signal::KILL);
    }

    /// The socket that the last child had for `address`, or else a new one. The supervisor keeps it for the next.
    pub fn socket(&self, address: &str, bind: impl FnOnce(&str) -> io::Result<Socket>) -> io::Result<Socket> {
        let inherited = self.inherited.lock().extract_if(.., |(known, _)| known == address).next();
        let socket = inherited.map_or_else(|| bind(address), |(_, socket)| Ok(socket.into()))?;
        self.channel.send(&ToParent::Socket(address.to_owned()), Some(socket.as_fd()));
        Ok(socket)
    }

    pub fn report_ready(&self, stop_limit: Duration) {
        self.inherited.lock().clear();
        self.channel.send(&ToParent::Ready(stop_limit), None);
    }

    /// Waits until the last child's jobs have ended, and returns the time up to which they ran.
    pub async fn turn_for_jobs(&self) -> SystemTime {
        *self.jobs_since.wait().await
    }

    pub fn report_jobs_ended(&self, stop_time: SystemTime) {
        self.channel.send(&ToParent::JobsEnded(stop_time), None);
    }

    pub fn report_signaled(&self) {
        self.channel.send(&ToParent::Signaled, None);
    }

    pub fn ask_for_reload(&self) {
        self.channel.send(&ToParent::Reload, None);
    }

    /// Whether another child has taken over.
    pub fn is_retired(&self) -> bool {
        self.is_retired.load(SeqCst)
    }
}
