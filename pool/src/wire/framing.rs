//! Packets to bytes and back. Buffers grow with the bytes that arrive, never with a length that the peer announces.

use bytes::BytesMut;
use mysql_common::proto::{
    MySerialize,
    codec::{ChunkDecoder, ChunkInfo, packet_to_chunks},
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{lost, malformed};
use crate::Result;

/// The protocol's own limit.
pub(super) const LARGEST_PACKET: usize = 1 << 30;
const READ_SIZE: usize = 32 << 10;
/// A larger buffer is freed after use, so that one large value does not stay with a pooled connection.
const KEPT_CAPACITY: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Framing {
    input: BytesMut,
    chunks: ChunkDecoder,
    packet: Vec<u8>,
    is_complete: bool,
    /// `None` at the start of a reply, whose first number depends on the length of its command.
    next_sequence: Option<u8>,
    output: BytesMut,
    scratch: Vec<u8>,
    was_large: bool,
}

impl Framing {
    /// The packet that [`Self::advance`] found last.
    pub fn packet(&self) -> &[u8] {
        &self.packet
    }

    /// Moves on to the next packet, or returns `false` if more bytes are needed.
    pub fn advance(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.is_complete) {
            self.packet.clear();
        }
        while !self.is_complete {
            let chunk = self.chunks.decode(&mut self.input, &mut self.packet, LARGEST_PACKET).map_err(malformed)?;
            let Some(chunk @ (ChunkInfo::Middle(sequence) | ChunkInfo::Last(sequence))) = chunk else { break };
            if self.next_sequence.replace(sequence.wrapping_add(1)).is_some_and(|expected| expected != sequence) {
                return Err(malformed("packets out of order"));
            }
            self.is_complete = matches!(chunk, ChunkInfo::Last(_));
        }
        self.was_large |= self.packet.len() > KEPT_CAPACITY;
        Ok(self.is_complete)
    }

    pub fn end_reply(&mut self) {
        self.next_sequence = None;
    }

    pub fn has_input(&self) -> bool {
        !self.input.is_empty()
    }

    pub fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    pub fn shrink(&mut self) {
        if self.was_large && !self.has_input() && !self.has_output() {
            *self = Self::default();
        }
    }

    /// Queues the packet that `write` makes. It starts a command, or during login answers the last packet read.
    pub fn queue(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.scratch.clear();
        write(&mut self.scratch);
        self.was_large |= self.scratch.len() > KEPT_CAPACITY;
        let after = packet_to_chunks(self.next_sequence.unwrap_or(0), &mut &self.scratch[..], &mut self.output);
        self.next_sequence = self.next_sequence.and(Some(after));
    }

    pub fn queue_packet(&mut self, packet: &impl MySerialize) {
        self.queue(|bytes| packet.serialize(bytes));
    }

    pub async fn flush(&mut self, stream: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        stream.write_all_buf(&mut self.output).await.map_err(lost)?;
        stream.flush().await.map_err(lost)
    }

    /// Waits for the next packet. Safe to cancel.
    pub async fn read(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> Result<()> {
        while !self.advance()? {
            self.fill(stream).await?;
        }
        Ok(())
    }

    pub async fn fill(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> Result<()> {
        self.input.reserve(READ_SIZE);
        match stream.read_buf(&mut self.input).await.map_err(lost)? {
            0 => Err(lost("the server closed it")),
            _ => Ok(()),
        }
    }
}
