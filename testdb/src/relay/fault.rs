use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::Control;

const PATIENCE: Duration = Duration::from_secs(60);

/// What happens to the first connection whose client sends a pattern in one write. The server still gets the command.
///
/// A prepared statement's text passes only when it is prepared. To strike at its execution, match a string parameter.
#[derive(Debug, Clone)]
pub struct Fault {
    pattern: Vec<u8>,
    pub(super) cuts: bool,
    pub(super) after_bytes: usize,
}

impl Fault {
    /// Holds back what the server sends next, until [`Gate::release`].
    pub fn hold_reply(pattern: impl AsRef<[u8]>) -> Self {
        assert!(!pattern.as_ref().is_empty(), "the pattern is empty");
        Self { pattern: pattern.as_ref().into(), cuts: false, after_bytes: 0 }
    }

    /// Waits for the reply, so that the command has run, and closes the connection instead of passing it on.
    pub fn drop_reply(pattern: impl AsRef<[u8]>) -> Self {
        Self { cuts: true, ..Self::hold_reply(pattern) }
    }

    /// Lets this many bytes of the reply through first.
    #[must_use]
    pub fn after_bytes(self, after_bytes: usize) -> Self {
        Self { after_bytes, ..self }
    }

    pub(super) fn matches(&self, bytes: &[u8]) -> bool {
        bytes.windows(self.pattern.len()).any(|window| window == self.pattern)
    }
}

/// Watches and ends an injected [`Fault`]. Dropping it changes nothing.
#[derive(Clone)]
pub struct Gate(pub(super) Arc<Progress>);

pub(super) struct Progress {
    pub(super) fault: Fault,
    pub(super) triggered: AtomicBool,
    pub(super) replied: AtomicBool,
    pub(super) released: AtomicBool,
    control: Weak<Control>,
}

impl Gate {
    pub(super) fn new(fault: Fault, control: &Arc<Control>) -> Self {
        Self(Arc::new(Progress {
            fault,
            triggered: false.into(),
            replied: false.into(),
            released: false.into(),
            control: Arc::downgrade(control),
        }))
    }

    /// Whether a client has sent the pattern.
    pub fn is_triggered(&self) -> bool {
        self.0.triggered.load(SeqCst)
    }

    /// Blocks the thread until a client has sent the pattern. Panics after a minute.
    #[track_caller]
    pub fn wait(&self) {
        self.wait_for(&self.0.triggered, "no client sent");
    }

    /// Blocks the thread until the server's reply has reached the relay and been stopped. Panics after a minute.
    #[track_caller]
    pub fn wait_for_reply(&self) {
        self.wait_for(&self.0.replied, "the server did not answer");
    }

    /// Lets a held reply through.
    pub fn release(&self) {
        if let Some(control) = self.0.control.upgrade() {
            control.change(|_| self.0.released.store(true, SeqCst));
        }
    }

    #[track_caller]
    fn wait_for(&self, event: &AtomicBool, complaint: &str) {
        if let Some(control) = self.0.control.upgrade() {
            control.changed.wait_while_for(&mut control.state.lock(), |_| !event.load(SeqCst), PATIENCE);
        }
        assert!(event.load(SeqCst), "{complaint} `{}`", self.0.fault.pattern.escape_ascii());
    }
}
