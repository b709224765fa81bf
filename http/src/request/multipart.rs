//! Splits a multipart body as leniently as PHP does, which is what clients have been written against.
//!
//! The parsers on crates.io refuse boundaries and file names that PHP takes, and misread parameters.

use memchr::memmem;

use crate::{Error, Result};

/// One part, borrowed from the body.
pub(super) struct Part<'a> {
    pub name: Vec<u8>,
    pub file_name: Option<Vec<u8>>,
    pub content_type: Option<Vec<u8>>,
    pub data: &'a [u8],
}

pub(super) struct Parts<'a> {
    body: &'a [u8],
    /// Finds two dashes and the boundary.
    finder: memmem::Finder<'static>,
    next: Option<Delimiter>,
}

/// A line that holds the boundary.
#[derive(Clone, Copy)]
struct Delimiter {
    start: usize,
    end: usize,
    /// It ends in two dashes.
    closes: bool,
}

fn malformed(cause: &str) -> Error {
    Error::bad_request(format_args!("malformed multipart form: {cause}"))
}

impl<'a> Parts<'a> {
    pub fn new(content_type: &[u8], body: &'a [u8]) -> Result<Self> {
        let boundary = boundary(content_type).ok_or_else(|| malformed("its Content-Type has no boundary"))?;
        let mut parts =
            Self { body, finder: memmem::Finder::new(&[b"--", boundary].concat()).into_owned(), next: None };
        parts.next = parts.delimiter(0);
        if parts.next.is_none() && !body.trim_ascii().is_empty() {
            return Err(malformed("the boundary of its Content-Type is not in the body"));
        }
        Ok(parts)
    }

    fn delimiter(&self, from: usize) -> Option<Delimiter> {
        self.finder.find_iter(&self.body[from..]).map(|at| from + at).find_map(|start| {
            if start > 0 && self.body[start - 1] != b'\n' {
                return None;
            }
            let after = start + self.finder.needle().len();
            let rest = &self.body[after..];
            let padding = rest.iter().take_while(|byte| b" \t\r".contains(byte)).count();
            match rest[padding..] {
                [b'-', b'-', ..] if padding == 0 => Some(Delimiter { start, end: after, closes: true }),
                [] => Some(Delimiter { start, end: self.body.len(), closes: true }),
                [b'\n', ..] => Some(Delimiter { start, end: after + padding + 1, closes: false }),
                _ => None,
            }
        })
    }

    /// `None` for a part without a `Content-Disposition`, which PHP passes over.
    fn read(&self, whole: &'a [u8]) -> Result<Option<Part<'a>>> {
        let is_last = self.next.is_none();
        let Some((head, data)) = split_head(whole) else {
            let is_cut = is_last && !whole.trim_ascii().is_empty();
            return if is_cut { Err(malformed("it ends within the headers of a part")) } else { Ok(None) };
        };
        let Some(disposition) = header(head, b"content-disposition") else { return Ok(None) };
        let (mut name, mut file_name, mut encoded_file_name) = (Vec::new(), None, None);
        for (key, value) in parameters(&disposition) {
            match key.to_ascii_lowercase().as_slice() {
                b"name" => name = value,
                b"filename" => file_name = Some(value),
                b"filename*" => encoded_file_name = Some(decode_extended(&value)),
                _ => {}
            }
        }
        let file_name = file_name.or(encoded_file_name);
        if is_last && file_name.is_some() {
            return Err(malformed("it ends within a file"));
        }
        let content_type = header(head, b"content-type").filter(|value| !value.is_empty());
        Ok(Some(Part { name, file_name, content_type, data: self.without_delimiter(data) }))
    }

    /// Takes off the line end that belongs to the next delimiter, and as much of that as a last part has.
    fn without_delimiter(&self, data: &'a [u8]) -> &'a [u8] {
        let Some(line_end) = memchr::memrchr(b'\n', data) else { return data };
        if !self.finder.needle().starts_with(&data[line_end + 1..]) {
            return data;
        }
        data[..line_end].strip_suffix(b"\r").unwrap_or(&data[..line_end])
    }
}

impl<'a> Iterator for Parts<'a> {
    type Item = Result<Part<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let opening = self.next?;
            self.next = self.delimiter(opening.end);
            let whole = &self.body[opening.end..self.next.map_or(self.body.len(), |next| next.start)];
            // Some clients close the form after each part, so a closing delimiter does not end the search.
            if !opening.closes
                && let Some(part) = self.read(whole).transpose()
            {
                return Some(part);
            }
        }
    }
}

fn boundary(content_type: &[u8]) -> Option<&[u8]> {
    let lowercase = content_type.to_ascii_lowercase();
    let value = memmem::find_iter(&lowercase, b"boundary")
        .find_map(|at| content_type[at + "boundary".len()..].trim_ascii_start().strip_prefix(b"="))?;
    let boundary = match value.trim_ascii_start() {
        [b'"', quoted @ ..] => quoted.split(|&byte| byte == b'"').next()?,
        bare => bare.split(|byte| b",;".contains(byte)).next()?.trim_ascii_end(),
    };
    (!boundary.is_empty()).then_some(boundary)
}

/// What is before and after the first empty line.
fn split_head(part: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut at = 0;
    for line in part.split_inclusive(|&byte| byte == b'\n') {
        if matches!(line, b"\n" | b"\r\n") {
            return Some((&part[..at], &part[at + line.len()..]));
        }
        at += line.len();
    }
    None
}

/// The first header of this name, with the lines that continue it.
fn header(head: &[u8], name: &[u8]) -> Option<Vec<u8>> {
    let mut lines = head.split(|&byte| byte == b'\n');
    let first = lines.find_map(|line| {
        let (key, rest) = line.split_at_checked(name.len())?;
        rest.trim_ascii_start().strip_prefix(b":").filter(|_| key.eq_ignore_ascii_case(name))
    })?;
    let continued = lines.take_while(|line| matches!(line, [b' ' | b'\t', ..]));
    Some(continued.fold(first.trim_ascii().to_vec(), |mut value, line| {
        value.extend(line.trim_ascii_end());
        value
    }))
}

/// Each `key=value` of a `Content-Disposition`, with the value's quotes taken off.
fn parameters(mut rest: &[u8]) -> impl Iterator<Item = (&[u8], Vec<u8>)> {
    std::iter::from_fn(move || {
        let (before, after) = rest.split_at(memchr::memchr(b'=', rest)?);
        let key = before.rsplit(|&byte| byte == b';').next()?.trim_ascii();
        let mut value = Vec::new();
        match after[1..].trim_ascii_start() {
            [quote @ (b'"' | b'\''), quoted @ ..] => {
                rest = quoted;
                while let Some(&byte) = rest.split_off_first().filter(|byte| *byte != quote) {
                    // Any other backslash is itself, as in a Windows path.
                    let escaped = rest.first().filter(|&next| byte == b'\\' && (*next == b'\\' || next == quote));
                    value.push(*escaped.unwrap_or(&byte));
                    rest = &rest[usize::from(escaped.is_some())..];
                }
            }
            bare => {
                let (text, after) = bare.split_at(memchr::memchr(b';', bare).unwrap_or(bare.len()));
                value.extend(text.trim_ascii_end());
                rest = after;
            }
        }
        Some((key, value))
    })
}

/// The bytes of RFC 8187's `charset'language'percent-encoded`.
fn decode_extended(value: &[u8]) -> Vec<u8> {
    percent_encoding::percent_decode(value.splitn(3, |&byte| byte == b'\'').last().unwrap_or(value)).collect()
}
