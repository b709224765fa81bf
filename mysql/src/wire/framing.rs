//! Packets to bytes and back. Buffers grow with the bytes that arrive, never with a length that the peer announces.

use bytes::BytesMut;
use mysql_common::constants::MAX_PAYLOAD_LEN;
use mysql_common::proto::{
    MySerialize,
    codec::{ChunkDecoder, ChunkInfo, packet_to_chunks},
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{lost, malformed};
use crate::Result;

/// The protocol's own limit.
pub(super) const LARGEST_PACKET: usize = 1 << 30;
const HEADER: usize = 4;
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
    output: Vec<u8>,
    written: usize,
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
        let (start, sequence) = (self.output.len(), self.next_sequence.unwrap_or(0));
        self.output.extend([0; HEADER]);
        write(&mut self.output);
        let length = self.output.len() - start - HEADER;
        self.was_large |= length > KEPT_CAPACITY;
        // Nearly every packet is one chunk, which can stay where it was written.
        let after = if length < MAX_PAYLOAD_LEN {
            self.output[start..][..HEADER].copy_from_slice(&(length as u32 | u32::from(sequence) << 24).to_le_bytes());
            sequence.wrapping_add(1)
        } else {
            let mut chunks = BytesMut::new();
            let after = packet_to_chunks(sequence, &mut &self.output[start + HEADER..], &mut chunks);
            self.output.truncate(start);
            self.output.extend_from_slice(&chunks);
            after
        };
        self.next_sequence = self.next_sequence.and(Some(after));
    }

    pub fn queue_packet(&mut self, packet: &impl MySerialize) {
        self.queue(|bytes| packet.serialize(bytes));
    }

    pub async fn flush(&mut self, stream: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        while self.written < self.output.len() {
            match stream.write(&self.output[self.written..]).await.map_err(lost)? {
                0 => return Err(lost("it takes no more bytes")),
                count => self.written += count,
            }
        }
        stream.flush().await.map_err(lost)?;
        self.output.clear();
        self.written = 0;
        Ok(())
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
            0 => Err(lost(std::io::Error::new(std::io::ErrorKind::UnexpectedEof, "the server closed it"))),
            _ => Ok(()),
        }
    }
}
