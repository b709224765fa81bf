//! Cutting a stream of bytes into packets. It knows no socket.

use std::io;

use bytes::{BufMut, Bytes, BytesMut};
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

use crate::settings::{MANY, check_counts};
use crate::{Error, Result};

const SMALLEST_READ: usize = 4 << 10;
/// Reads grow to this size while they come back full. A buffer that has held more is not kept.
pub(super) const LARGEST_READ: usize = 128 << 10;

/// How a packet's length is written: Swoole's `package_length_type`, whose letters are those of PHP's `pack`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LengthType {
    /// `C`: one byte.
    U8,
    /// `n`: two bytes, big-endian.
    U16Be,
    /// `v`: two bytes, little-endian.
    U16Le,
    /// `N`: four bytes, big-endian.
    U32Be,
    /// `V`: four bytes, little-endian.
    U32Le,
}

impl LengthType {
    fn width(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16Be | Self::U16Le => 2,
            Self::U32Be | Self::U32Le => 4,
        }
    }

    fn is_little_endian(self) -> bool {
        matches!(self, Self::U16Le | Self::U32Le)
    }
}

/// Where one packet ends and the next begins. As in Swoole, a packet includes its header or its end mark.
///
/// The default is no framing: bytes are handed on as they arrive.
#[derive(Debug, Clone)]
#[must_use]
pub struct Framing {
    rule: Rule,
    max_length: usize,
}

#[derive(Debug, Clone)]
enum Rule {
    None,
    Length { kind: LengthType, length_offset: usize, body_offset: usize },
    EndMark(Bytes),
}

impl Default for Framing {
    fn default() -> Self {
        Self { rule: Rule::None, max_length: 2 << 20 }
    }
}

impl Framing {
    /// Each packet is the length of its body, and then the body.
    #[doc(alias = "open_length_check")]
    pub fn length(kind: LengthType) -> Self {
        Self::length_at(kind, 0, kind.width())
    }

    /// The length stands `length_offset` bytes into a header, and counts the bytes from `body_offset` on.
    ///
    /// With a `body_offset` of 0, it is the length of the whole packet.
    #[doc(alias = "package_length_offset", alias = "package_body_offset")]
    pub fn length_at(kind: LengthType, length_offset: usize, body_offset: usize) -> Self {
        Self { rule: Rule::Length { kind, length_offset, body_offset }, ..Self::default() }
    }

    /// Each packet ends with `mark`, such as `"\r\n"`.
    #[doc(alias = "open_eof_split", alias = "open_eof_check", alias = "package_eof")]
    pub fn end_mark(mark: impl AsRef<[u8]>) -> Self {
        Self { rule: Rule::EndMark(Bytes::copy_from_slice(mark.as_ref())), ..Self::default() }
    }

    /// A longer packet, header or mark included, closes its connection. The default is 2 MiB.
    #[doc(alias = "package_max_length")]
    pub fn max_length(mut self, bytes: usize) -> Self {
        self.max_length = bytes;
        self
    }

    /// Makes a packet of `body`. Any bytes of the header besides the length are zero.
    ///
    /// # Errors
    /// `Misuse` if the body is too long for `max_length` or the length's type, or holds the end mark.
    pub fn pack(&self, body: impl AsRef<[u8]>) -> Result<Vec<u8>> {
        self.validate().map_err(Error::misuse)?;
        let body = body.as_ref();
        let too_long = || Error::misuse(format_args!("a body of {} bytes is too long for its framing", body.len()));
        let packet = match self.rule {
            Rule::None => return Ok(body.to_vec()),
            Rule::Length { kind, length_offset, body_offset } => {
                let length = (self.header_length() + body.len() - body_offset) as u64;
                if length >> (8 * kind.width()) != 0 {
                    return Err(too_long());
                }
                let mut packet = Vec::with_capacity(self.header_length() + body.len());
                packet.resize(length_offset, 0);
                let put = if kind.is_little_endian() { Vec::put_uint_le } else { Vec::put_uint };
                put(&mut packet, length, kind.width());
                packet.resize(self.header_length(), 0);
                packet.extend_from_slice(body);
                packet
            }
            Rule::EndMark(ref mark) => {
                let packet = [body, mark].concat();
                if memchr::memmem::find(&packet, mark) != Some(body.len()) {
                    return Err(Error::misuse("the body holds the end mark, and would be read as two packets"));
                }
                packet
            }
        };
        if packet.len() > self.max_length { Err(too_long()) } else { Ok(packet) }
    }

    /// A packet without its header or its end mark.
    pub fn body<'a>(&self, packet: &'a [u8]) -> &'a [u8] {
        match &self.rule {
            Rule::EndMark(mark) => packet.strip_suffix(&mark[..]).unwrap_or(packet),
            _ => packet.get(self.header_length()..).unwrap_or_default(),
        }
    }

    fn header_length(&self) -> usize {
        match self.rule {
            Rule::Length { kind, length_offset, body_offset } => {
                body_offset.max(length_offset.saturating_add(kind.width()))
            }
            _ => 0,
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        match &self.rule {
            Rule::EndMark(mark) if mark.is_empty() => Err(Error::start("the end mark is empty")),
            _ => check_counts([("max_length", self.max_length, self.header_length().max(1)..=4 * MANY)]),
        }
    }
}

/// The input of one connection.
pub(super) struct Packets {
    codec: Codec,
    buffer: BytesMut,
    read_size: usize,
}

impl Packets {
    /// `framing` must be valid.
    pub fn new(framing: &Framing) -> Self {
        let max_length = framing.max_length;
        let codec = match framing.rule {
            Rule::None => Codec::None,
            Rule::Length { kind, length_offset, body_offset } => {
                let mut builder = LengthDelimitedCodec::builder();
                builder.length_field_offset(length_offset).length_field_length(kind.width());
                builder.length_adjustment(body_offset as isize).num_skip(0).max_frame_length(max_length - body_offset);
                if kind.is_little_endian() {
                    builder.little_endian();
                }
                Codec::Length { codec: builder.new_codec(), header_length: framing.header_length(), max_length }
            }
            Rule::EndMark(ref mark) => Codec::EndMark { mark: mark.clone(), searched: 0, max_length },
        };
        Self { codec, buffer: BytesMut::new(), read_size: SMALLEST_READ }
    }

    /// The next whole packet, if it has arrived. After an error the stream cannot be read further.
    pub fn next(&mut self) -> io::Result<Option<Bytes>> {
        let packet = self.codec.decode(&mut self.buffer)?;
        if packet.as_ref().is_some_and(|packet| packet.len() > LARGEST_READ) {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(packet.map(BytesMut::freeze))
    }

    /// The buffer to append to, and how much to read at least. Call [`did_read`](Self::did_read) afterwards.
    pub fn room(&mut self) -> (&mut BytesMut, usize) {
        self.buffer.reserve(self.read_size);
        (&mut self.buffer, self.read_size)
    }

    pub fn did_read(&mut self, count: usize) {
        self.read_size = (2 * count).clamp(SMALLEST_READ, LARGEST_READ);
    }

    /// Whether a packet has begun and not ended.
    pub fn is_partial(&self) -> bool {
        !self.buffer.is_empty()
    }
}

enum Codec {
    None,
    Length {
        codec: LengthDelimitedCodec,
        header_length: usize,
        max_length: usize,
    },
    /// tokio-util's own codec takes only marks of one byte.
    EndMark {
        mark: Bytes,
        searched: usize,
        max_length: usize,
    },
}

impl Decoder for Codec {
    type Item = BytesMut;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<BytesMut>> {
        let invalid = |cause: String| io::Error::new(io::ErrorKind::InvalidData, cause);
        let too_long = |limit: usize| invalid(format!("a packet is longer than max_length ({limit})"));
        match self {
            Self::None => Ok((!input.is_empty()).then(|| input.split())),
            Self::Length { codec, header_length, max_length } => match codec.decode(input) {
                Ok(Some(packet)) if packet.len() < *header_length => {
                    Err(invalid("a packet is shorter than its own header".into()))
                }
                decoded => decoded.map_err(|_| too_long(*max_length)),
            },
            Self::EndMark { mark, searched, max_length } => {
                let within_limit = &input[..input.len().min(*max_length)];
                match memchr::memmem::find(&within_limit[*searched..], mark) {
                    Some(start) => Ok(Some(input.split_to(std::mem::take(searched) + start + mark.len()))),
                    None if input.len() >= *max_length => Err(too_long(*max_length)),
                    None => {
                        *searched = input.len().saturating_sub(mark.len() - 1);
                        Ok(None)
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::LengthType::*;
    use super::*;

    fn framings() -> Vec<Framing> {
        let plain = [U8, U16Be, U16Le, U32Be, U32Le].map(Framing::length);
        let others =
            [Framing::length_at(U16Le, 1, 5), Framing::length_at(U32Be, 2, 0), Framing::length_at(U16Be, 4, 2)];
        [&plain[..], &others, &["\n", "\r\n", "aab"].map(Framing::end_mark)].concat()
    }

    /// The packets before the first error, and that error.
    fn read<'a>(framing: &Framing, pieces: impl IntoIterator<Item = &'a [u8]>) -> (Vec<Bytes>, Option<String>) {
        let (mut input, mut packets) = (Packets::new(framing), Vec::new());
        for piece in pieces {
            input.room().0.extend_from_slice(piece);
            while let Some(packet) = input.next().transpose() {
                match packet {
                    Ok(packet) => packets.push(packet),
                    Err(error) => return (packets, Some(error.to_string())),
                }
            }
        }
        (packets, None)
    }

    #[test]
    fn packets_split_at_every_byte_are_read_alike() {
        let bodies = [&b"hello"[..], b"", b"\r", b"aa", &[0; 200]];
        for framing in framings() {
            let stream = bodies.map(|body| framing.pack(body).unwrap()).concat();
            let whole = read(&framing, [&stream[..]]);
            assert_eq!(Vec::from_iter(whole.0.iter().map(|packet| framing.body(packet))), bodies, "{framing:?}");
            assert_eq!(read(&framing, stream.chunks(1)), whole);
            for at in 0..stream.len() {
                assert_eq!(read(&framing, [&stream[..at], &stream[at..]]), whole);
            }
        }
    }

    #[test]
    fn random_bytes_are_read_alike_however_they_arrive() {
        let mut random = fastrand::Rng::with_seed(7);
        for framing in framings().into_iter().cycle().take(3000) {
            let framing = framing.max_length(random.usize(8..24));
            let stream = Vec::from_iter((0..60).map(|_| *random.choice(b"\0\0\0\0\0\x01\x06\r\naab").unwrap()));
            let whole = read(&framing, [&stream[..]]);
            assert_eq!(read(&framing, stream.chunks(random.usize(1..9))), whole, "{framing:?} {stream:?}");
            assert!(stream.starts_with(&whole.0.concat()));
            assert!(whole.0.iter().all(|packet| (1..=framing.max_length).contains(&packet.len())));
        }
    }

    #[test]
    fn the_limit_counts_the_whole_packet() {
        for framing in framings() {
            let packet = framing.pack([b'x'; 20]).unwrap();
            assert_eq!(
                read(&framing.clone().max_length(packet.len()), [&packet[..]]),
                (vec![packet.clone().into()], None)
            );
            let smaller = framing.max_length(packet.len() - 1);
            let refusal = format!("a packet is longer than max_length ({})", packet.len() - 1);
            assert_eq!(read(&smaller, [&packet[..]]), (vec![], Some(refusal)));
            assert!(smaller.pack([b'x'; 20]).is_err());
        }
    }

    #[test]
    fn a_body_that_would_be_misread_is_not_packed() {
        assert!(Framing::length(U8).pack([0; 256]).is_err());
        assert!(Framing::end_mark("\n").pack("a\nb").is_err());
        assert!(Framing::end_mark("\n\n").pack("a\n").is_err());
    }
}
