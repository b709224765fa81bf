//! One relayed connection: a thread for each direction, and one more for each direction that is delayed.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::pipelining::CommandFilter;
use super::{Control, Gate, Pipelining, State};

const CHUNK_BYTES: usize = 64 * 1024;
const DELAYED_CHUNKS: usize = 1024;

pub(super) struct Link {
    control: Arc<Control>,
    client: TcpStream,
    server: OnceLock<TcpStream>,
    /// A triggered fault, and how many reply bytes may still pass before it strikes.
    fault: Mutex<Option<(Gate, usize)>>,
    unanswered: AtomicBool,
    /// Its sockets are shut, so its threads must wait for nothing more: they keep the descriptors open.
    is_cut: AtomicBool,
}

impl Link {
    pub(super) fn start(client: TcpStream, control: Arc<Control>) -> Weak<Self> {
        let link = Arc::new(Self {
            control,
            client,
            server: OnceLock::new(),
            fault: Mutex::new(None),
            unanswered: false.into(),
            is_cut: false.into(),
        });
        let handle = Arc::downgrade(&link);
        thread::spawn(move || link.run());
        handle
    }

    pub(super) fn cut(&self) {
        for socket in [Some(&self.client), self.server.get()].into_iter().flatten() {
            let _ = socket.shutdown(Shutdown::Both);
        }
        self.control.change(|_| self.is_cut.store(true, SeqCst));
    }

    /// Blocks while `blocked` holds and there is still someone to pass bytes to.
    fn wait_while(&self, blocked: impl Fn(&State) -> bool) {
        let Control { state, changed } = &*self.control;
        changed.wait_while(&mut state.lock(), |state| !self.is_cut.load(SeqCst) && blocked(state));
    }

    fn run(self: Arc<Self>) {
        let delay = self.control.state.lock().connect_delay;
        thread::sleep(delay);
        self.wait_while(|state| state.frozen);
        if self.is_cut.load(SeqCst) {
            return;
        }
        let target = self.control.state.lock().target;
        let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, target)) else { return };
        let _ = self.server.get_or_init(|| server).set_nodelay(true);
        let _ = self.client.set_nodelay(true);
        let link = self.clone();
        thread::spawn(move || link.pass_replies());
        self.pass_requests();
    }

    fn server(&self) -> &TcpStream {
        self.server.get().expect("connected before anything is passed")
    }

    fn pass_requests(self: &Arc<Self>) {
        let mut outlet = Outlet::new(self, Self::server);
        let mut filter = CommandFilter::default();
        let mut buffer = vec![0; CHUNK_BYTES];
        while let Ok(length @ 1..) = (&self.client).read(&mut buffer) {
            let bytes = &buffer[..length];
            let (delay, pipelining) = self.inspect_request(bytes);
            if pipelining == Pipelining::Allowed {
                outlet.send(bytes, delay);
            } else if let Some(passed) = filter.pass(bytes, pipelining, &self.unanswered) {
                outlet.send(&passed, delay);
            } else {
                return self.cut();
            }
        }
    }

    fn inspect_request(&self, bytes: &[u8]) -> (Duration, Pipelining) {
        let mut state = self.control.state.lock();
        if let Some(index) = state.armed.iter().position(|gate| gate.0.fault.matches(bytes)) {
            let gate = state.armed.remove(index);
            gate.0.triggered.store(true, SeqCst);
            *self.fault.lock() = Some((gate.clone(), gate.0.fault.after_bytes));
            self.control.changed.notify_all();
        }
        (state.request_delay, state.pipelining)
    }

    fn pass_replies(self: &Arc<Self>) {
        let mut outlet = Outlet::new(self, |link| &link.client);
        let mut buffer = vec![0; CHUNK_BYTES];
        while let Ok(length @ 1..) = self.server().read(&mut buffer) {
            self.unanswered.store(false, SeqCst);
            let delay = self.control.state.lock().reply_delay;
            let mut bytes = &buffer[..length];
            if let Some((Gate(progress), allowed)) = self.fault_within(length) {
                outlet.send(&bytes[..allowed], delay);
                bytes = &bytes[allowed..];
                self.control.change(|_| progress.replied.store(true, SeqCst));
                if progress.fault.cuts {
                    let _ = self.server().shutdown(Shutdown::Both);
                    return;
                }
                self.wait_while(|_| !progress.released.load(SeqCst));
            }
            outlet.send(bytes, delay);
        }
    }

    /// Takes the fault if it strikes within the next `length` reply bytes.
    fn fault_within(&self, length: usize) -> Option<(Gate, usize)> {
        let mut fault = self.fault.lock();
        let (_, allowed) = fault.as_mut()?;
        if *allowed < length {
            return fault.take();
        }
        *allowed -= length;
        None
    }
}

/// Writes to one side of a link, in order, and cuts the link when dropped.
struct Outlet {
    link: Arc<Link>,
    side: fn(&Link) -> &TcpStream,
    /// From the first delayed bytes on, another thread does the writing, so that reading can go on meanwhile.
    queue: Option<SyncSender<(Instant, Vec<u8>)>>,
}

impl Outlet {
    fn new(link: &Arc<Link>, side: fn(&Link) -> &TcpStream) -> Self {
        Self { link: link.clone(), side, queue: None }
    }

    fn send(&mut self, bytes: &[u8], delay: Duration) {
        if delay.is_zero() && self.queue.is_none() {
            return self.write(bytes);
        }
        let due = Instant::now() + delay;
        let queue = self.queue.get_or_insert_with(|| {
            let (sender, receiver) = mpsc::sync_channel::<(Instant, Vec<u8>)>(DELAYED_CHUNKS);
            let outlet = Self::new(&self.link, self.side);
            thread::spawn(move || {
                for (due, bytes) in receiver {
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    outlet.write(&bytes);
                }
            });
            sender
        });
        let _ = queue.send((due, bytes.into()));
    }

    fn write(&self, bytes: &[u8]) {
        self.link.wait_while(|state| state.frozen);
        if (self.side)(&self.link).write_all(bytes).is_err() {
            self.link.cut();
        }
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        if self.queue.is_none() {
            self.link.wait_while(|state| state.frozen);
            self.link.cut();
        }
    }
}
