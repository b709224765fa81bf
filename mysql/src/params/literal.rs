//! Writes parameters into a statement's text.

use core::fmt::NumBuffer;
use std::io::Write;

use mysql_common::{
    Value,
    constants::ColumnType::{self, MYSQL_TYPE_DATE},
};

use super::Argument;
use crate::sql::{Escapes, Place, Placeholders};

/// An empty set that both servers optimize away in a `SELECT`. `IN (NULL)` would make `NOT IN` match no row.
const NO_ROWS: &str = "SELECT NULL FROM (SELECT 1) nothing WHERE FALSE";

/// How a session reads quoted text.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Quoting {
    pub escapes: Escapes,
    /// In its character set, the byte of a backslash or a backtick can be the second half of a character.
    pub is_double_byte: bool,
}

impl Quoting {
    pub fn new(sql_mode: &str, charset: &str) -> Self {
        let has = |mode| sql_mode.split(',').any(|set| set == mode);
        let escapes = match (has("NO_BACKSLASH_ESCAPES"), has("ANSI_QUOTES")) {
            (true, _) => Escapes::Nowhere,
            (false, true) => Escapes::InSingleQuotes,
            (false, false) => Escapes::InBothQuotes,
        };
        Self { escapes, is_double_byte: ["big5", "cp932", "gb18030", "gbk", "sjis"].contains(&charset) }
    }
}

/// Appends `sql` with a literal for each placeholder. The caller has made sure that they are as many as `arguments`,
/// and that they [hold](Placeholders::holds_under) under `quoting`.
pub(crate) fn inline(
    sql: &str,
    placeholders: &Placeholders,
    arguments: &[Argument],
    quoting: Quoting,
    out: &mut Vec<u8>,
) {
    let (sql, mut copied) = (sql.as_bytes(), 0);
    for (placeholder, argument) in placeholders.iter().zip(arguments) {
        // The servers would scan and lock a whole table to update or delete where a column is in `NO_ROWS`.
        if let (Place::List { column_test: Some(test) }, Argument::List(items)) = (&placeholder.place, argument)
            && items.is_empty()
        {
            let (before, column) = (&sql[copied..test.start], &sql[test.start..placeholder.at]);
            [before, b"(", column, b"NULL) AND FALSE)"].iter().for_each(|part| out.extend(*part));
            copied = test.end;
            continue;
        }
        out.extend(&sql[copied..placeholder.at]);
        copied = placeholder.at + 1;
        // Spaces keep a literal from merging with its neighbour. One after `--` would start a comment.
        if out.last().is_some_and(|last| !b" \n(,=<>+-".contains(last)) {
            out.push(b' ');
        }
        write(argument, quoting, out);
        if sql.get(copied).is_some_and(|next| !b" \n),".contains(next)) {
            out.push(b' ');
        }
    }
    out.extend(&sql[copied..]);
}

/// The most bytes that [`inline`] adds for `argument`.
pub(crate) fn inlined_len(argument: &Argument) -> usize {
    match argument {
        Argument::Bytes(bytes) if str::from_utf8(bytes).is_err() => 2 * bytes.len() + 16,
        Argument::Bytes(text) => {
            let splits = text.array_windows().filter(|pair| matches!(pair, [0x80..=0xFF, b'\\'])).count();
            text.len() + text.iter().filter(|byte| matches!(byte, b'\'' | b'\\')).count() + 3 * splits + 4
        }
        Argument::Int(number) => number.format_into(&mut NumBuffer::new()).len() + 2,
        Argument::Decimal(digits) => digits.len() + 2,
        Argument::List(items) => items.iter().map(inlined_len).sum::<usize>() + NO_ROWS.len(),
        _ => 64,
    }
}

fn write(argument: &Argument, quoting: Quoting, out: &mut Vec<u8>) {
    match argument {
        Argument::Null => out.extend(b"NULL"),
        Argument::Int(number) => out.extend(number.format_into(&mut NumBuffer::new()).as_bytes()),
        Argument::UInt(number) => out.extend(number.format_into(&mut NumBuffer::new()).as_bytes()),
        // The exponent makes it a double and not a decimal.
        Argument::Float(number) => _ = write!(out, "{:e}", f64::from(*number)),
        Argument::Double(number) => _ = write!(out, "{number:e}"),
        Argument::Decimal(digits) => out.extend(digits.as_bytes()),
        Argument::Bytes(text) if str::from_utf8(text).is_ok() => quote(text, quoting, out),
        Argument::Bytes(bytes) => {
            let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
            out.extend(b"_binary X'");
            out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
            out.push(b'\'');
        }
        Argument::Temporal(kind, value) => {
            out.extend(match value {
                Value::Time(..) => b"TIME".as_slice(),
                _ if *kind == MYSQL_TYPE_DATE => b"DATE",
                // Some modes refuse a typed literal with zeros even where it is only compared.
                Value::Date(_, 0, ..) | Value::Date(_, _, 0, ..) => b"",
                _ => b"TIMESTAMP",
            });
            out.push(b'\'');
            _ = temporal(*kind, value, out);
            out.push(b'\'');
        }
        Argument::List(items) if items.is_empty() => out.extend(NO_ROWS.as_bytes()),
        Argument::List(items) => {
            for item in items {
                write(item, quoting, out);
                out.push(b',');
            }
            out.pop();
        }
    }
}

/// A doubled quote reads the same under every `sql_mode` and character set, so only backslashes depend on `quoting`.
fn quote(text: &[u8], quoting: Quoting, out: &mut Vec<u8>) {
    out.push(b'\'');
    for piece in text.split_inclusive(|byte| matches!(byte, b'\'' | b'\\')) {
        match piece {
            [.., b'\\'] if quoting.escapes == Escapes::Nowhere => out.extend(piece),
            // Adjacent literals join. In one, the first backslash could be taken for the end of a character.
            [before @ .., last @ 0x80..=0xFF, b'\\'] if quoting.is_double_byte => {
                out.extend(before.iter().chain([last]).chain(br"' '\\"));
            }
            [.., last @ (b'\'' | b'\\')] => {
                out.extend(piece);
                out.push(*last);
            }
            _ => out.extend(piece),
        }
    }
    out.push(b'\'');
}

/// Appends a date or a time in the server's notation.
fn temporal(kind: ColumnType, value: &Value, out: &mut Vec<u8>) -> std::io::Result<()> {
    let micros = match *value {
        Value::Date(year, month, day, ..) if kind == MYSQL_TYPE_DATE => {
            return write!(out, "{year:04}-{month:02}-{day:02}");
        }
        Value::Date(year, month, day, hour, minute, second, micros) => {
            write!(out, "{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")?;
            micros
        }
        Value::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, u64::from(days) * 24 + u64::from(hours));
            write!(out, "{sign}{hours:02}:{minutes:02}:{seconds:02}")?;
            micros
        }
        _ => unreachable!("a temporal argument holds a date or a time"),
    };
    if micros == 0 { Ok(()) } else { write!(out, ".{micros:06}") }
}

/// The text of a `DATETIME` or `TIME`.
pub(crate) fn time_as_text(argument: &Argument) -> Option<Argument> {
    let mut text = Vec::new();
    match argument {
        Argument::Temporal(kind, value) if *kind != MYSQL_TYPE_DATE => temporal(*kind, value, &mut text).ok()?,
        _ => return None,
    }
    Some(Argument::Bytes(text))
}
