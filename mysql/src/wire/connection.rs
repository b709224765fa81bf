//! A logged-in connection: commands are queued, flushed in one write, and answered in order.

use std::{pin::Pin, task::Context, task::Waker};

use mysql_common::{Row, constants::Command, packets::ComStmtClose};
use tokio::io::AsyncWrite;

use super::{
    decoder::{Awaited, Decoder, Event, Outcome},
    execute::{self, Prepared},
    framing::Framing,
    lost,
    socket::Transport,
    status::Status,
    text::TextMode,
};
use crate::{Result, params::Argument};

/// How many bytes of commands may go out before any reply is read. Socket buffers always take this much, so a write
/// never waits for a server that waits for us to read.
pub(crate) const MOST_PIPELINED_BYTES: usize = 32 << 10;

/// The whole answer to one statement.
#[derive(Default)]
pub(crate) struct Reply {
    /// The rows that were kept, of all result sets.
    pub rows: Vec<Row>,
    /// Where each result set ends in `rows`, but for a last one that ends the reply.
    pub set_ends: Vec<usize>,
    pub ends_with_set: bool,
    /// How many rows came, kept or not, and their size.
    pub row_count: u64,
    pub bytes: usize,
    pub outcome: Outcome,
}

/// Takes the rows of a reply's first result set as they arrive, while the server is still sending the rest.
pub(crate) trait RowSink {
    /// Forgets the rows of an earlier attempt.
    fn clear(&mut self);
    fn push(&mut self, row: Row);
}

pub(crate) struct Connection {
    transport: Box<dyn Transport>,
    pub(super) framing: Framing,
    pub(super) decoder: Decoder,
    pub(super) text_mode: TextMode,
    /// The keys of prepared statements that must not run again.
    used_up: Vec<u64>,
    is_broken: bool,
    /// The id that the server gave in its greeting.
    pub id: u32,
    pub is_mariadb: bool,
    pub can_track: bool,
    /// Whether a command may be sent before the one ahead of it is answered.
    pub pipelines: bool,
}

impl Connection {
    pub(super) fn new(transport: Box<dyn Transport>, framing: Framing, decoder: Decoder, id: u32) -> Self {
        Self {
            transport,
            framing,
            decoder,
            text_mode: TextMode::default(),
            used_up: Vec::new(),
            is_broken: false,
            id,
            is_mariadb: false,
            can_track: false,
            pipelines: false,
        }
    }

    pub fn status(&self) -> &Status {
        &self.decoder.status
    }

    pub fn status_mut(&mut self) -> &mut Status {
        &mut self.decoder.status
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    /// Whether a command has not been answered in full.
    pub fn is_busy(&self) -> bool {
        !self.decoder.awaited.is_empty()
    }

    /// Whether a command that is not the pool's own has not been answered in full.
    pub fn runs_statement(&self) -> bool {
        self.decoder.awaited.iter().any(|awaited| *awaited != Awaited::Own)
    }

    /// Whether an idle connection has been closed, or been sent the error that comes before that.
    pub fn is_dead(&self) -> bool {
        self.framing.has_input() || !self.transport.socket().is_quiet()
    }

    pub fn shrink_buffers(&mut self) {
        self.framing.shrink();
    }

    pub(super) fn queue_with(&mut self, command: Command, awaited: Awaited, write: impl FnOnce(&mut Vec<u8>)) {
        self.allow_several_statements(awaited == Awaited::Statements);
        self.framing.queue(|packet| {
            packet.push(command as u8);
            write(packet);
        });
        self.decoder.awaited.push_back(awaited);
    }

    fn queue(&mut self, command: Command, argument: &str, awaited: Awaited) {
        self.queue_with(command, awaited, |packet| packet.extend_from_slice(argument.as_bytes()));
    }

    pub fn queue_query(&mut self, sql: &str) {
        self.queue(Command::COM_QUERY, sql, Awaited::Text);
    }

    pub fn queue_prepare(&mut self, key: u64, sql: &str) {
        self.queue(Command::COM_STMT_PREPARE, sql, Awaited::Prepare(key));
    }

    /// How many parameters the statement takes, if it is prepared on this connection.
    pub fn parameter_count(&mut self, key: u64) -> Option<usize> {
        self.decoder.prepared.get(&key).map(|prepared| prepared.converts_text.len())
    }

    /// The caller has made sure, by [`Self::parameter_count`], that the statement is prepared and takes `values`.
    pub fn queue_execute(&mut self, key: u64, values: &[Argument]) {
        let prepared = self.decoder.prepared.peek(&key).expect("the statement is prepared");
        let id = prepared.id;
        if prepared.converts_any(values) {
            self.used_up.push(key);
        }
        let exact = if self.is_mariadb { None } else { prepared.with_fractions_kept(values) };
        let values = exact.as_deref().unwrap_or(values);
        self.queue_with(Command::COM_STMT_EXECUTE, Awaited::Execute(key), |packet| execute::write(id, values, packet));
    }

    /// Closes the prepared statements that must not run again, then the least recently used, down to `keep`.
    pub async fn trim_prepared(&mut self, keep: usize) -> Result<()> {
        while let Some(prepared) = self.next_to_close(keep) {
            self.framing.queue_packet(&ComStmtClose::new(prepared.id));
            if !self.pipelines {
                self.flush().await?;
            }
        }
        Ok(())
    }

    fn next_to_close(&mut self, keep: usize) -> Option<Prepared> {
        let all = &mut self.decoder.prepared;
        let used_up = std::iter::from_fn(|| self.used_up.pop()).find_map(|key| all.pop(&key));
        used_up.or_else(|| (all.len() > keep).then(|| all.pop_lru())?.map(|(_, prepared)| prepared))
    }

    /// Sends a statement of the pool's own ahead of the next command, in the same write where that is possible.
    /// Its reply is read on the way to the next one; if it is an error, the connection is given up.
    pub async fn send_ahead(&mut self, sql: &str) -> Result<()> {
        self.send_command_ahead(Command::COM_QUERY, sql).await
    }

    /// As [`Self::send_ahead`], where no other command awaits its reply or [`Self::pipelines`] holds.
    pub fn queue_own(&mut self, sql: &str) {
        self.queue(Command::COM_QUERY, sql, Awaited::Own);
    }

    pub async fn send_command_ahead(&mut self, command: Command, argument: &str) -> Result<()> {
        if command == Command::COM_RESET_CONNECTION {
            self.decoder.prepared.clear();
            self.text_mode.note_reset();
            self.decoder.status = Status::default();
        }
        self.queue(command, argument, Awaited::Own);
        if self.pipelines { Ok(()) } else { self.settle().await }
    }

    /// Makes a round trip, which also brings the session's flags up to date.
    pub async fn ping(&mut self) -> Result<()> {
        self.queue(Command::COM_PING, "", Awaited::Text);
        self.settle().await
    }

    /// Sends what is queued and reads every reply that is due. Returns the first error in them.
    pub async fn settle(&mut self) -> Result<()> {
        let mut result = Ok(());
        while self.is_busy() {
            match self.next_event().await? {
                Some(Event::Failed(error)) => result = result.and(Err(error)),
                _ => continue,
            }
        }
        result
    }

    pub async fn query(&mut self, sql: &str) -> Result<Reply> {
        self.queue_query(sql);
        self.reply(u64::MAX).await
    }

    /// Sends what is queued and reads the next reply, decoding at most `keep` rows.
    pub fn reply(&mut self, keep: u64) -> impl Future<Output = Result<Reply>> {
        self.reply_within(keep, usize::MAX)
    }

    /// As [`Self::reply`], but gives up the connection once the rows exceed `most_bytes`.
    pub fn reply_within(&mut self, keep: u64, most_bytes: usize) -> impl Future<Output = Result<Reply>> {
        self.read_reply(keep, most_bytes, |reply, row| reply.rows.push(row))
    }

    /// As [`Self::reply`], with the rows in `sink` and not in the reply.
    pub fn reply_into(&mut self, sink: &mut dyn RowSink) -> impl Future<Output = Result<Reply>> {
        sink.clear();
        self.read_reply(u64::MAX, usize::MAX, |reply, row| {
            if reply.set_ends.is_empty() {
                sink.push(row);
            }
        })
    }

    async fn read_reply(
        &mut self,
        keep: u64,
        most_bytes: usize,
        mut take: impl FnMut(&mut Reply, Row),
    ) -> Result<Reply> {
        let mut reply = Reply::default();
        loop {
            match self.next_event().await? {
                Some(Event::Row) => {
                    if reply.row_count < keep {
                        take(&mut reply, self.row()?);
                    }
                    reply.row_count += 1;
                    reply.bytes += self.framing.packet().len();
                    if reply.bytes > most_bytes {
                        self.is_broken = true;
                        return Err(lost("the reply is too large"));
                    }
                }
                Some(Event::SetEnd) => reply.set_ends.push(reply.rows.len()),
                Some(Event::Done { outcome, ends_set }) => {
                    return Ok(Reply { outcome, ends_with_set: ends_set, ..reply });
                }
                Some(Event::Failed(error)) => return Err(error),
                None => return Err(lost("no reply is due")),
            }
        }
    }

    /// Sends what is queued and reads on to the next event, or to `None` when no reply is due. Safe to cancel.
    pub async fn next_event(&mut self) -> Result<Option<Event>> {
        if self.framing.has_output() {
            self.flush().await?;
        }
        loop {
            match self.buffered_event()? {
                None if self.is_busy() => {
                    self.framing.fill(&mut self.transport).await.inspect_err(|_| self.is_broken = true)?;
                }
                event => return Ok(event),
            }
        }
    }

    /// The next event among the bytes that have arrived already.
    pub fn buffered_event(&mut self) -> Result<Option<Event>> {
        let mut decode = || {
            while self.is_busy() && self.framing.advance()? {
                let due = self.decoder.awaited.len();
                let event = self.decoder.accept(self.framing.packet())?;
                if self.decoder.awaited.len() < due {
                    self.framing.end_reply();
                }
                if event.is_some() {
                    return Ok(event);
                }
            }
            Ok(None)
        };
        decode().inspect_err(|_| self.is_broken = true)
    }

    /// Decodes the row that the last [`Event::Row`] announced.
    pub fn row(&mut self) -> Result<Row> {
        self.decoder.row(self.framing.packet()).inspect_err(|_| self.is_broken = true)
    }

    async fn flush(&mut self) -> Result<()> {
        self.framing.flush(&mut self.transport).await.inspect_err(|_| self.is_broken = true)
    }
}

impl Drop for Connection {
    /// Says goodbye, without which the server logs an aborted connection. A quiet socket always has room for it.
    fn drop(&mut self) {
        if !self.is_busy() && !self.is_broken && !self.framing.has_output() {
            let quit = [1, 0, 0, 0, Command::COM_QUIT as u8];
            let _ = Pin::new(&mut self.transport).poll_write(&mut Context::from_waker(Waker::noop()), &quit);
        }
    }
}
