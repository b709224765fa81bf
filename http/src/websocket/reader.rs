//! Reads a client's frames. Each message gets memory of its own from the port's budget, and none stays behind.

use std::io::{self, Cursor};

use bytes::Bytes;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::time::{Instant, timeout};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::Limits;
use crate::Message;
use crate::budget::{Budget, Buffer, Claim, NoRoom, Size};
use crate::handle::message::Content;
use crate::handle::peer::is_close_code;

/// Also the size up to which a message is not counted in the budget.
const READ_BUFFER: usize = 4096;
const MAX_CONTROL_PAYLOAD: u64 = 125;

pub(super) enum Received {
    Message(Message, Claim),
    Ping(Bytes),
    Close(CloseCode),
}

/// Why nothing more can be read.
pub(super) enum Fault {
    Lost,
    /// The client is told this.
    Refused(CloseCode, &'static str),
}

const MALFORMED: Fault = Fault::Refused(CloseCode::Protocol, "protocol error");
const NOT_UTF8: Fault = Fault::Refused(CloseCode::Invalid, "text is not UTF-8");

impl From<io::Error> for Fault {
    fn from(_: io::Error) -> Self {
        Self::Lost
    }
}

impl From<NoRoom> for Fault {
    fn from(_: NoRoom) -> Self {
        Self::Refused(CloseCode::Again, "server busy")
    }
}

/// A message whose last frame has yet to come.
struct Partial {
    is_text: bool,
    buffer: Buffer,
    started: Instant,
}

pub(super) struct Reader<'a, R> {
    input: BufReader<R>,
    partial: Option<Partial>,
    limits: &'a Limits,
    budget: &'a Budget,
}

impl<'a, R: AsyncRead + Unpin> Reader<'a, R> {
    pub fn new(input: R, limits: &'a Limits, budget: &'a Budget) -> Self {
        Self { input: BufReader::with_capacity(READ_BUFFER, input), partial: None, limits, budget }
    }

    /// Must not be called again after it has failed or been dropped unfinished.
    pub async fn next(&mut self) -> Result<Received, Fault> {
        loop {
            let started = match &self.partial {
                Some(partial) => partial.started,
                None => self.next_byte().await?,
            };
            let left = self.limits.message_timeout.saturating_sub(started.elapsed());
            let frame = timeout(left, self.frame(started)).await;
            if let Some(received) = frame.unwrap_or(Err(Fault::Refused(CloseCode::Policy, "message too slow")))? {
                return Ok(received);
            }
        }
    }

    /// Waits for input, and says when it came.
    async fn next_byte(&mut self) -> Result<Instant, Fault> {
        let input = self.input.fill_buf();
        match self.limits.idle_timeout {
            Some(idle) => timeout(idle, input).await.map_err(|_| Fault::Refused(CloseCode::Away, "idle"))??,
            None => input.await?,
        };
        Ok(Instant::now())
    }

    async fn frame(&mut self, started: Instant) -> Result<Option<Received>, Fault> {
        let (header, length) = self.header().await?;
        let Some(mask) = header.mask.filter(|_| !(header.rsv1 || header.rsv2 || header.rsv3)) else {
            return Err(MALFORMED);
        };
        let mut partial = match header.opcode {
            OpCode::Control(_) if !header.is_final || length > MAX_CONTROL_PAYLOAD => return Err(MALFORMED),
            OpCode::Control(kind) => return control(kind, self.small_payload(length as usize, mask).await?),
            OpCode::Data(Data::Continue) => self.partial.take().ok_or(MALFORMED)?,
            OpCode::Data(_) if self.partial.is_some() => return Err(MALFORMED),
            OpCode::Data(kind) => Partial { is_text: kind == Data::Text, buffer: Buffer::default(), started },
        };
        let (earlier, limit) = (partial.buffer.bytes.len(), self.limits.max_message_size);
        if length > (limit - earlier) as u64 {
            return Err(Fault::Refused(CloseCode::Size, "message too large"));
        }
        let length = length as usize;
        match (header.is_final, earlier) {
            (true, 0) if length <= READ_BUFFER => partial.buffer.bytes = self.small_payload(length, mask).await?,
            (true, _) => self.payload(&mut partial.buffer, length, mask, Size::Exactly(earlier + length)).await?,
            (false, _) => {
                self.payload(&mut partial.buffer, length, mask, Size::AtMost(limit)).await?;
                self.partial = Some(partial);
                return Ok(None);
            }
        }
        let Buffer { bytes, claim } = partial.buffer;
        let content = if partial.is_text {
            Content::Text(bytes.try_into().or(Err(NOT_UTF8))?)
        } else {
            Content::Binary(bytes.into())
        };
        Ok(Some(Received::Message(Message(content), claim)))
    }

    async fn header(&mut self) -> Result<(FrameHeader, u64), Fault> {
        let mut bytes = [0; 14];
        self.input.read_exact(&mut bytes[..2]).await?;
        let length_size = match bytes[1] & 0x7f {
            126 => 2,
            127 => 8,
            _ => 0,
        };
        let size = 2 + length_size + if bytes[1] & 0x80 == 0 { 0 } else { 4 };
        if size > 2 {
            self.input.read_exact(&mut bytes[2..size]).await?;
        }
        FrameHeader::parse(&mut Cursor::new(&bytes[..size])).ok().flatten().ok_or(MALFORMED)
    }

    async fn small_payload(&mut self, length: usize, mask: [u8; 4]) -> io::Result<Vec<u8>> {
        let mut payload = vec![0; length];
        self.input.read_exact(&mut payload).await?;
        unmask(&mut payload, mask);
        Ok(payload)
    }

    /// Adds a frame's payload to the message in `buffer`.
    async fn payload(&mut self, buffer: &mut Buffer, length: usize, mask: [u8; 4], size: Size) -> Result<(), Fault> {
        let start = buffer.bytes.len();
        while let left @ 1.. = start + length - buffer.bytes.len() {
            if buffer.bytes.len() == buffer.bytes.capacity() {
                let more = left.min(READ_BUFFER);
                match (buffer.try_grow(self.budget, more, size), size) {
                    // Earlier frames may hold a part of the reserve that this would wait for.
                    (Err(NoRoom), Size::Exactly(size)) if start == 0 => {
                        buffer.wait_for_room(self.budget, more, size, self.limits.message_timeout / 2).await?;
                    }
                    (room, _) => room?,
                }
            }
            if (&mut self.input).take(left as u64).read_buf(&mut buffer.bytes).await? == 0 {
                return Err(Fault::Lost);
            }
        }
        unmask(&mut buffer.bytes[start..], mask);
        Ok(())
    }
}

fn control(kind: Control, payload: Vec<u8>) -> Result<Option<Received>, Fault> {
    match (kind, &payload[..]) {
        (Control::Ping, _) => Ok(Some(Received::Ping(payload.into()))),
        (Control::Pong, _) => Ok(None),
        (Control::Close, []) => Ok(Some(Received::Close(CloseCode::Status))),
        (Control::Close, [_, _, reason @ ..]) if str::from_utf8(reason).is_err() => Err(NOT_UTF8),
        (Control::Close, &[high, low, ..]) => {
            let code = u16::from_be_bytes([high, low]);
            if is_close_code(code) { Ok(Some(Received::Close(code.into()))) } else { Err(MALFORMED) }
        }
        _ => Err(MALFORMED),
    }
}

fn unmask(payload: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = payload.as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    rest.iter_mut().zip(mask).for_each(|(byte, key)| *byte ^= key);
}
