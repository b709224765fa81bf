//! A loopback TCP relay that delays, stalls and breaks what passes through it.

mod fault;
mod link;
mod pipelining;

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

pub use fault::{Fault, Gate};
use link::Link;
pub use pipelining::Pipelining;

/// A relay between clients and a loopback port. Every setting can change while it runs. Dropping it closes its port
/// and its connections.
///
/// The `mysql` crate leaves TCP for the server's Unix socket, and so the relay, unless its URL has `prefer_socket=false`.
pub struct Relay {
    port: u16,
    control: Arc<Control>,
}

#[derive(Default)]
struct Control {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    target: u16,
    connect_delay: Duration,
    request_delay: Duration,
    reply_delay: Duration,
    pipelining: Pipelining,
    frozen: bool,
    closed: bool,
    armed: Vec<Gate>,
    links: Vec<Weak<Link>>,
    accepted: usize,
}

impl Control {
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify_all();
        result
    }
}

impl Relay {
    /// Starts a relay to `port` on 127.0.0.1.
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("no loopback port is free");
        let relay = Self { port: listener.local_addr().expect("it is bound").port(), control: Arc::default() };
        relay.retarget(port);
        let control = relay.control.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = control.state.lock();
                if state.closed {
                    break;
                }
                state.accepted += 1;
                state.links.retain(|link| link.strong_count() > 0);
                state.links.push(Link::start(client, control.clone()));
            }
        });
        relay
    }

    /// The port to connect to.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// `url`, with the relay's port in place of its own.
    #[track_caller]
    pub fn url(&self, url: &str) -> String {
        let mut url = url::Url::parse(url).expect("not a URL");
        url.set_port(Some(self.port)).expect("the URL has no host");
        url.into()
    }

    /// Sends new connections to `port`. Open ones stay where they are.
    pub fn retarget(&self, port: u16) {
        self.control.change(|state| state.target = port);
    }

    /// Makes each new connection wait this long before it reaches the server.
    pub fn delay_connects(&self, delay: Duration) {
        self.control.change(|state| state.connect_delay = delay);
    }

    /// Delays the clients' bytes, as distance would: it does not limit throughput.
    pub fn delay_requests(&self, delay: Duration) {
        self.control.change(|state| state.request_delay = delay);
    }

    /// Delays the server's bytes, as distance would: it does not limit throughput.
    pub fn delay_replies(&self, delay: Duration) {
        self.control.change(|state| state.reply_delay = delay);
    }

    /// Passes nothing on, not even a close, until [`resume`](Self::resume). Sockets stay open and new ones are accepted.
    pub fn freeze(&self) {
        self.control.change(|state| state.frozen = true);
    }

    /// Delivers what [`freeze`](Self::freeze) held back, and carries on.
    pub fn resume(&self) {
        self.control.change(|state| state.frozen = false);
    }

    /// Closes every open connection, on both sides. New ones are still served.
    pub fn cut_all(&self) {
        let links: Vec<_> = self.control.state.lock().links.iter().filter_map(Weak::upgrade).collect();
        links.iter().for_each(|link| link.cut());
    }

    /// Acts as a proxy that cannot take a MySQL command before the previous one is answered. Not for TLS.
    pub fn set_pipelining(&self, pipelining: Pipelining) {
        self.control.change(|state| state.pipelining = pipelining);
    }

    /// Arms a fault that strikes once. Several can be armed together.
    pub fn inject(&self, fault: Fault) -> Gate {
        let gate = Gate::new(fault, &self.control);
        self.control.change(|state| state.armed.push(gate.clone()));
        gate
    }

    /// How many connections it has accepted so far.
    pub fn accepted(&self) -> usize {
        self.control.state.lock().accepted
    }

    /// How many connections it still holds sockets for.
    pub fn open(&self) -> usize {
        self.control.state.lock().links.iter().filter(|link| link.strong_count() > 0).count()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.control.change(|state| state.closed = true);
        self.cut_all();
        // Wakes the thread that waits in `accept`.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}
