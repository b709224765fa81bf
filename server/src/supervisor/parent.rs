//! The supervisor's side: one loop over signals, messages and the ends of children.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use may_swoole_runtime::host::{later, warn};
use rustix::process::{Pid, Signal, WaitOptions, kill_process};
use signal_hook::iterator::Signals;

use super::channel::{Channel, ToChild, ToParent};
use super::program::Program;
use crate::backoff::Backoff;

/// How long a child other than the first may take to start, and how long to stop unless it has named a time.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
const PASSED_ON: [Signal; 4] = [Signal::HUP, Signal::QUIT, Signal::USR2, Signal::WINCH];

enum Event {
    Signal(Signal),
    Message(Pid, ToParent, Option<OwnedFd>),
    Ended(Pid, ExitStatus),
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Starting,
    Serving,
    Retired,
}

struct Child {
    pid: Pid,
    role: Role,
    began: Instant,
    /// When it is killed, unless it has started or stopped by then.
    deadline: Option<Instant>,
    stop_limit: Duration,
    was_signaled: bool,
    binary: Option<File>,
    sockets: Vec<(String, OwnedFd)>,
    channel: Arc<Channel>,
    /// `None` once the process has ended.
    reader: Option<JoinHandle<()>>,
}

impl Child {
    fn signal(&self, signal: Signal) {
        if self.reader.is_some() {
            _ = kill_process(self.pid, signal);
        }
    }
}

/// Only one child at a time runs processes and cron jobs.
enum Jobs {
    RunBy(Pid),
    FreeSince(SystemTime),
}

struct Parent {
    program: Program,
    events: mpsc::Sender<Event>,
    children: Vec<Child>,
    /// The sockets and the binary of the last child that served.
    sockets: Vec<(String, OwnedFd)>,
    working_binary: Option<File>,
    jobs: Jobs,
    wants_reload: bool,
    restart_at: Option<Instant>,
    backoff: Backoff,
    passed_on: Vec<Signal>,
    /// Set once the supervisor is stopping.
    exit_code: Option<u8>,
}

pub(super) fn run(program: Program) -> io::Result<u8> {
    let (events, inbox) = mpsc::channel();
    forward_signals(events.clone())?;
    let mut parent = Parent {
        program,
        events,
        children: Vec::new(),
        sockets: Vec::new(),
        working_binary: None,
        jobs: Jobs::FreeSince(SystemTime::now()),
        wants_reload: false,
        restart_at: None,
        backoff: Backoff::default(),
        passed_on: Vec::new(),
        exit_code: None,
    };
    parent.start_child(None)?;
    loop {
        let next = parent.children.iter().filter_map(|child| child.deadline).chain(parent.restart_time()).min();
        match inbox.recv_timeout(next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()))) {
            Ok(Event::Signal(signal)) => parent.on_signal(signal),
            Ok(Event::Message(pid, message, attached)) => parent.on_message(pid, message, attached),
            Ok(Event::Ended(pid, status)) => parent.on_end(pid, status),
            Err(_) => parent.kill_overdue(),
        }
        match parent.exit_code {
            Some(code) if parent.children.is_empty() => return Ok(code),
            Some(_) => {}
            None => parent.start_what_is_due(),
        }
    }
}

fn forward_signals(events: mpsc::Sender<Event>) -> io::Result<()> {
    // A handler would undo `nohup`, because a child inherits only that a signal is ignored.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    let passed_on = PASSED_ON.into_iter().filter(|signal| ignored.unwrap_or(0) >> (signal.as_raw() - 1) & 1 == 0);
    let mut signals =
        Signals::new(passed_on.chain([Signal::TERM, Signal::INT, Signal::USR1, Signal::CHILD]).map(Signal::as_raw))?;
    thread::Builder::new().name("signals".into()).spawn(move || {
        _ = signals
            .forever()
            .filter_map(Signal::from_named_raw)
            .try_for_each(|signal| events.send(Event::Signal(signal)).ok());
    })?;
    Ok(())
}

impl Parent {
    fn has(&self, role: Role) -> bool {
        self.children.iter().any(|child| child.role == role)
    }

    fn restart_time(&self) -> Option<Instant> {
        self.restart_at.filter(|_| self.exit_code.is_none() && !self.has(Role::Starting))
    }

    /// Starts `binary`, or else the one on disk.
    fn start_child(&mut self, binary: Option<&File>) -> io::Result<()> {
        let (channel, theirs) = Channel::pair()?;
        let (pid, binary) = self.program.start(binary, theirs)?;
        for (address, socket) in &self.sockets {
            channel.send(&ToChild::Socket(address.clone()), Some(socket.as_fd()));
        }
        channel.send(&ToChild::Begin, Some(io::stdin().as_fd()));
        let channel = Arc::new(channel);
        let (incoming, events) = (channel.clone(), self.events.clone());
        let reader = thread::Builder::new().spawn(move || {
            while let Some((message, attached)) = incoming.receive() {
                _ = events.send(Event::Message(pid, message, attached));
            }
        })?;
        self.children.push(Child {
            pid,
            role: Role::Starting,
            began: Instant::now(),
            deadline: self.working_binary.is_some().then(|| Instant::now() + PATIENCE),
            stop_limit: PATIENCE,
            was_signaled: false,
            binary: Some(binary),
            sockets: Vec::new(),
            channel,
            reader: Some(reader),
        });
        Ok(())
    }

    fn start_what_is_due(&mut self) {
        if !self.has(Role::Starting)
            && std::mem::take(&mut self.wants_reload)
            && let Err(error) = self.start_child(None)
        {
            warn(format_args!("the reload failed: cannot run {}: {error}", self.program.path.display()));
        }
        if self.restart_time().is_some_and(|at| at <= Instant::now()) {
            self.restart_at = None;
            // Not the binary on disk, which may be one that has failed to start.
            let binary = self.working_binary.as_ref().map(File::try_clone).transpose();
            if let Err(error) = binary.and_then(|binary| self.start_child(binary.as_ref())) {
                self.restart_later(Duration::ZERO, format_args!("cannot be run ({error})"));
            }
        }
        if let Jobs::FreeSince(since) = self.jobs
            && let Some(child) = self.children.iter().find(|child| child.role == Role::Serving)
        {
            child.channel.send(&ToChild::RunJobs(since), None);
            self.jobs = Jobs::RunBy(child.pid);
        }
    }

    fn restart_later(&mut self, ran_for: Duration, what: std::fmt::Arguments<'_>) {
        let pause = self.backoff.after(ran_for);
        warn(format_args!("the server {what}, and starts again in {pause:?}"));
        self.restart_at = Some(Instant::now() + pause);
    }

    fn stop(&mut self, signal: Signal, code: u8) {
        self.exit_code.get_or_insert(code);
        self.sockets.clear();
        for child in &mut self.children {
            child.sockets.clear();
            child.signal(signal);
            child.deadline.get_or_insert_with(|| later(Instant::now(), child.stop_limit));
        }
    }

    fn kill_overdue(&mut self) {
        for child in &mut self.children {
            if child.deadline.take_if(|at| *at <= Instant::now()).is_some() {
                let step = if child.role == Role::Starting { "started" } else { "stopped" };
                warn(format_args!("process {} has not {step} in time, and is killed", child.pid));
                child.signal(Signal::KILL);
            }
        }
    }

    fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::CHILD => return self.collect_ended(),
            Signal::USR1 => return self.wants_reload = true,
            Signal::TERM | Signal::INT => self.stop(signal, 0),
            _ => self.children.iter().for_each(|child| child.signal(signal)),
        }
        if !self.passed_on.contains(&signal) {
            self.passed_on.push(signal);
        }
    }

    /// Collects the orphans of other processes too, which is the duty of pid 1.
    fn collect_ended(&mut self) {
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if let Some(child) = self.children.iter_mut().find(|child| child.pid == pid) {
                // The child's last messages must come before its end.
                child.channel.stop_receiving();
                child.reader.take().map(JoinHandle::join);
                _ = self.events.send(Event::Ended(pid, ExitStatus::from_raw(status.as_raw())));
            }
        }
    }

    fn on_message(&mut self, pid: Pid, message: ToParent, attached: Option<OwnedFd>) {
        let Some(child) = self.children.iter_mut().find(|child| child.pid == pid && self.exit_code.is_none()) else {
            return;
        };
        match (message, child.role) {
            (ToParent::Socket(address), Role::Starting) => {
                child.sockets.extend(attached.map(|socket| (address, socket)))
            }
            (ToParent::Socket(address), Role::Serving) => self.sockets.extend(attached.map(|socket| (address, socket))),
            (ToParent::Ready(stop_limit), Role::Starting) => {
                (child.role, child.deadline, child.stop_limit) = (Role::Serving, None, stop_limit);
                (self.sockets, self.working_binary) = (std::mem::take(&mut child.sockets), child.binary.take());
                self.restart_at = None;
                for old in self.children.iter_mut().filter(|old| old.role == Role::Serving && old.pid != pid) {
                    (old.role, old.deadline) = (Role::Retired, Some(later(Instant::now(), old.stop_limit)));
                    old.channel.send(&ToChild::Retire, None);
                }
            }
            (ToParent::JobsEnded(time), Role::Retired) => self.free_jobs(pid, time),
            (ToParent::Signaled, _) => child.was_signaled = true,
            (ToParent::Reload, _) => self.wants_reload = true,
            _ => {}
        }
    }

    fn free_jobs(&mut self, pid: Pid, since: SystemTime) {
        if matches!(self.jobs, Jobs::RunBy(runner) if runner == pid) {
            self.jobs = Jobs::FreeSince(since);
        }
    }

    fn on_end(&mut self, pid: Pid, status: ExitStatus) {
        let Some(child) = self.children.extract_if(.., |child| child.pid == pid).next() else { return };
        self.free_jobs(pid, SystemTime::now());
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
        let is_by_our_signal = self.passed_on.iter().any(|signal| status.signal() == Some(signal.as_raw()));
        match child.role {
            Role::Retired if !status.success() && !is_by_our_signal => {
                warn(format_args!("the old server ended with {status}"))
            }
            Role::Retired => {}
            _ if self.exit_code.is_some() => self.exit_code = self.exit_code.max((!is_by_our_signal).then_some(code)),
            _ if is_by_our_signal || self.working_binary.is_none() => self.stop(Signal::TERM, code),
            Role::Serving if status.success() && !child.was_signaled => self.stop(Signal::TERM, 0),
            Role::Starting if self.has(Role::Serving) => {
                warn(format_args!("the reload failed, and the old server goes on: the new one ended with {status}"));
            }
            Role::Starting => self.restart_later(Duration::ZERO, format_args!("failed to start, with {status}")),
            Role::Serving => self.restart_later(child.began.elapsed(), format_args!("ended with {status}")),
        }
    }
}
