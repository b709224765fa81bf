//! JSON with the bytes of PHP's `json_encode`.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Serializer, ser::Formatter};

use super::{error::RowError, float::Digits};

/// Encodes `value` with the bytes that PHP's `json_encode` gives under its default flags. It does not suspend.
///
/// Unlike plain JSON, slashes and characters outside ASCII are escaped, and a whole float has no `.0`.
///
/// # Errors
///
/// If a [`Row`](super::Row) in `value` holds bytes that are not UTF-8, or a `Serialize` implementation fails.
pub fn json_encode(value: &(impl Serialize + ?Sized)) -> Result<String, RowError> {
    let mut json = Vec::with_capacity(256);
    value.serialize(&mut Serializer::with_formatter(&mut json, PhpFormatter)).map_err(RowError::new)?;
    String::from_utf8(json).map_err(RowError::new)
}

struct PhpFormatter;

impl Formatter for PhpFormatter {
    #[inline]
    fn write_string_fragment<W: Write + ?Sized>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        // A fold, unlike `any`, compiles to vector instructions.
        if fragment.bytes().fold(false, |found, byte| found | needs_escape(byte)) {
            write_escaped(writer, fragment)
        } else {
            writer.write_all(fragment.as_bytes())
        }
    }

    fn write_f32<W: Write + ?Sized>(&mut self, writer: &mut W, number: f32) -> io::Result<()> {
        // PHP has only doubles. Going through text keeps 0.1 from becoming 0.10000000149011612.
        self.write_f64(writer, zmij::Buffer::new().format(number).parse().unwrap_or(number.into()))
    }

    fn write_f64<W: Write + ?Sized>(&mut self, writer: &mut W, number: f64) -> io::Result<()> {
        if number == 0.0 || (1e-4..1e15).contains(&number.abs()) {
            let mut buffer = zmij::Buffer::new();
            let text = buffer.format_finite(number);
            writer.write_all(text.strip_suffix(".0").unwrap_or(text).as_bytes())
        } else {
            writer.write_all(Digits::of(number).php().as_bytes())
        }
    }
}

fn needs_escape(byte: u8) -> bool {
    byte == b'/' || !byte.is_ascii()
}

fn write_escaped<W: Write + ?Sized>(writer: &mut W, mut text: &str) -> io::Result<()> {
    loop {
        let (plain, rest) = text.split_at(text.bytes().position(needs_escape).unwrap_or(text.len()));
        writer.write_all(plain.as_bytes())?;
        let mut characters = rest.chars();
        match characters.next() {
            None => return Ok(()),
            Some('/') => writer.write_all(br"\/")?,
            Some(character) => {
                for &mut unit in character.encode_utf16(&mut [0; 2]) {
                    let hex = |shift: u16| b"0123456789abcdef"[usize::from(unit >> shift & 0xf)];
                    writer.write_all(&[b'\\', b'u', hex(12), hex(8), hex(4), hex(0)])?;
                }
            }
        }
        text = characters.as_str();
    }
}
