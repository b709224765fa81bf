//! One TCP connection: reads packets into coroutines, and writes what was sent.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use may_swoole_runtime::host::{self, Throttle};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use super::TcpPortFor;
use super::framing::{LARGEST_READ, Packets};
use crate::outbox::Outbox;
use crate::port::{Connection, Worker};
use crate::task_group::TaskGroup;
use crate::{ConnectionId, Error, ErrorKind, HandlerResult, callback};

/// While this many `on_receive` calls of one connection are suspended, its further packets stay unread.
const MAX_RUNNING: u32 = 32;
/// How long a closing connection discards input. Closing with unread input would destroy the last reply.
const LINGER: Duration = Duration::from_secs(1);
#[cfg(feature = "tls")]
const HANDSHAKE_TIME: Duration = Duration::from_secs(60);

/// What the connections of one port share on one worker.
pub(super) struct TcpWorker<H> {
    pub worker: Worker,
    pub handle: H,
    pub port: Arc<TcpPortFor<H>>,
}

pub(super) async fn serve<H: Send + Sync + 'static>(tcp: Arc<TcpWorker<H>>, mut connection: Connection) {
    #[cfg(feature = "tls")]
    if let Some(tls) = &connection.tls {
        // Boxed, so that a plain connection does not carry its state.
        return Box::pin(async {
            let Some(stream) = tls.accept(connection.stream, HANDSHAKE_TIME, &tcp.worker.server).await else { return };
            run(tcp, connection.remote_addr, tokio::io::split(stream)).await;
        })
        .await;
    }
    run(tcp, connection.remote_addr, connection.stream.split()).await;
}

async fn run<H: Send + Sync + 'static>(
    tcp: Arc<TcpWorker<H>>,
    remote_addr: SocketAddr,
    (mut input, mut output): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
) {
    let (server, outbox) = (&tcp.worker.server, Arc::new(Outbox::new(remote_addr, tcp.port.send_buffer_size)));
    let id = server.next_connection_id();
    server.0.outboxes.insert(id, outbox.clone());
    let tasks = server.new_task_group();
    let session = Arc::new(Session { tcp, id, outbox, tasks, turns: Semaphore::new(MAX_RUNNING as usize) });
    // A guard, so that it also happens when a stopping server drops the connection.
    let open = scopeguard::guard(session.clone(), Session::end);
    session.start("on_connect", |session| (session.tcp.port.connect)(&session.tcp.handle, session.id, ()));

    let written = {
        let mut writing = pin!(session.write(&mut output));
        tokio::select! {
            // Reading first lets a reply leave in the same poll as its packet came.
            biased;
            () = session.read(&mut input) => {
                session.outbox.close();
                writing.await
            }
            written = &mut writing => written,
        }
    };
    drop(open);
    if written.is_ok() {
        let linger = async { output.shutdown().await.and(tokio::io::copy(&mut input, &mut tokio::io::sink()).await) };
        _ = timeout(LINGER, Box::pin(linger)).await;
    }
}

struct Session<H> {
    tcp: Arc<TcpWorker<H>>,
    id: ConnectionId,
    outbox: Arc<Outbox>,
    tasks: TaskGroup,
    /// One permit for each `on_receive` that may still begin.
    turns: Semaphore,
}

impl<H: Send + Sync + 'static> Session<H> {
    /// Returns when the connection should close.
    async fn read(self: &Arc<Self>, input: &mut (impl AsyncRead + Unpin)) {
        static REFUSALS: Throttle = Throttle::new();
        let port = &self.tcp.port;
        let (mut packets, mut closing) = (Packets::new(&port.framing), pin!(self.tcp.worker.server.closing()));
        loop {
            match packets.next() {
                Ok(Some(packet)) => {
                    let Ok(turn) = self.turns.acquire().await else { return };
                    if !self.outbox.is_open() {
                        return;
                    }
                    turn.forget();
                    self.deliver(packet);
                    continue;
                }
                Ok(None) => {}
                Err(error) => {
                    REFUSALS.warn(format_args!("closing the TCP connection from {}: {error}", self.outbox.remote_addr));
                    break;
                }
            }
            let idle = async {
                match port.idle_timeout {
                    Some(time) => tokio::time::sleep(time).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                () = &mut closing => break,
                read = input.read_buf(packets.room().0) => match read {
                    Ok(count @ 1..) => packets.did_read(count),
                    _ => return,
                },
                () = idle => if self.turns.available_permits() == MAX_RUNNING as usize {
                    return;
                },
            }
        }
        // The client is still there, and callbacks that are running may want to answer.
        _ = self.turns.acquire_many(MAX_RUNNING).await;
        if self.tcp.worker.server.is_stopping() {
            self.tasks.finished().await;
        }
    }

    fn deliver(self: &Arc<Self>, packet: bytes::Bytes) {
        let counters = &self.tcp.worker.counters;
        counters.requests.fetch_add(1, Relaxed);
        counters.running.fetch_add(1, Relaxed);
        let running = scopeguard::guard(self.clone(), |session| {
            session.tcp.worker.counters.running.fetch_sub(1, Relaxed);
            session.turns.add_permits(1);
        });
        self.start("on_receive", move |_| (running.tcp.port.receive)(&running.tcp.handle, running.id, packet));
    }

    /// Returns when the outbox is closed and all of it is written.
    async fn write(&self, output: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        static STALLS: Throttle = Throttle::new();
        let (mut batch, limit) = (Vec::new(), self.tcp.port.send_timeout);
        let warn = |_: &Elapsed| {
            let client = self.outbox.remote_addr;
            STALLS.warn(format_args!(
                "dropping the TCP connection from {client}: it has taken nothing for send_timeout ({limit:?})"
            ));
        };
        while self.outbox.take(&mut batch).await {
            let mut rest = &batch[..];
            while !rest.is_empty() {
                if timeout(limit, output.write_buf(&mut rest)).await.inspect_err(warn)?? == 0 {
                    return Err(io::ErrorKind::WriteZero.into());
                }
            }
            timeout(limit, output.flush()).await.inspect_err(warn)??;
            batch.clear();
            batch.shrink_to(LARGEST_READ);
        }
        Ok(())
    }

    /// Runs a callback in a new coroutine, up to its first wait.
    fn start(self: &Arc<Self>, name: &'static str, call: impl FnOnce(&Self) -> HandlerResult + 'static) {
        let session = self.clone();
        let started = host::go_root(move || {
            session.tasks.enter();
            let Err(error) = callback::catch(|| call(&session)) else { return };
            let is_disconnected =
                error.downcast_ref::<Error>().is_some_and(|error| error.kind() == ErrorKind::Disconnected);
            // A client that leaves is no fault, and another one that has left is no reason to close this one.
            if !is_disconnected || session.outbox.is_open() {
                callback::log_failure(name, &error);
            }
            if !is_disconnected {
                session.outbox.close();
            }
        });
        if let Err(error) = started {
            static FAILURES: Throttle = Throttle::new();
            FAILURES.warn(format_args!("closing a TCP connection, because {name} cannot run: {error}"));
            self.outbox.close();
        }
    }

    fn end(self: Arc<Self>) {
        self.outbox.close();
        let close = move || {
            callback::run_logged("on_close", || (self.tcp.port.close)(&self.tcp.handle, self.id, ()));
            self.tcp.worker.server.0.outboxes.remove(&self.id);
        };
        // At the limit on coroutines it still has to run, or the application's record of the client would leak.
        if host::go_root(close.clone()).is_err() {
            host::background(close);
        }
    }
}
