//! PHP's rules for splitting input into fields and for reading the brackets in their names.

use std::sync::Arc;

use percent_encoding::percent_decode;

use super::{Bracketed, Entries, Entry, Nested, Param, Params, integer_key};
use crate::{Error, Result};

/// Bounds on what one query string, form or set of cookies may hold.
#[derive(Debug, Clone, Copy)]
pub(crate) struct InputLimits {
    pub fields: usize,
    pub depth: usize,
}

impl InputLimits {
    pub fn check_count(self, count: usize, source: &str) -> Result<()> {
        if count > self.fields {
            return Err(Error::bad_request(format_args!("more than {} fields in the {source}", self.fields)));
        }
        Ok(())
    }

    pub fn check_depth(self, name: &[u8], source: &str) -> Result<()> {
        let first = split_name(name).and_then(|(_, brackets)| split_key(brackets));
        if std::iter::successors(first, |(_, rest)| split_key(rest)).nth(self.depth).is_some() {
            let depth = self.depth;
            return Err(Error::bad_request(format_args!("a name nested more than {depth} deep in the {source}")));
        }
        Ok(())
    }

    /// Checks the limits without building anything, so that parsing can wait until a handler asks.
    pub fn check<'a>(self, syntax: Syntax, inputs: impl Iterator<Item = &'a [u8]>, source: &str) -> Result<()> {
        for ((name, _), count) in inputs.flat_map(|input| syntax.pairs(input)).zip(1..) {
            self.check_count(count, source)?;
            // Each level takes two brackets.
            if name.len() / 2 > self.depth {
                self.check_depth(&syntax.decode_name(name), source)?;
            }
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    UrlEncoded,
    Cookie,
}

impl Syntax {
    /// Parses input that has passed [`InputLimits::check`].
    pub fn parse<'a>(self, inputs: impl Iterator<Item = &'a [u8]>) -> Params {
        let mut fields = Fields::default();
        for (name, value) in inputs.flat_map(|input| self.pairs(input)) {
            fields.insert(self, &self.decode_name(name), self.decode(value));
        }
        fields.into()
    }

    fn pairs(self, input: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
        let separator = if self == Self::Cookie { b';' } else { b'&' };
        input.split(move |&byte| byte == separator).map(<[u8]>::trim_ascii_start).filter(|pair| !pair.is_empty()).map(
            |pair| match pair.iter().position(|&byte| byte == b'=') {
                Some(at) => (&pair[..at], &pair[at + 1..]),
                None => (pair, &[][..]),
            },
        )
    }

    fn decode_name(self, name: &[u8]) -> Vec<u8> {
        match self {
            Self::UrlEncoded => self.decode(name),
            Self::Cookie => name.to_vec(),
        }
    }

    fn decode(self, text: &[u8]) -> Vec<u8> {
        let decode = |text| std::borrow::Cow::from(percent_decode(text)).into_owned();
        if self == Self::UrlEncoded && text.contains(&b'+') {
            let spaced: Vec<u8> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
            return decode(&spaced);
        }
        decode(text)
    }
}

/// A name as PHP spells it before its first bracket, and the brackets. `None` for a name that PHP drops.
fn split_name(name: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let name = name.split(|&byte| byte == 0).next()?;
    let name = &name[name.iter().position(|&byte| byte != b' ')?..];
    if name.starts_with(b"[") {
        return None;
    }
    let open = name.iter().position(|&byte| byte == b'[').filter(|&open| name[open..].contains(&b']'));
    let (base, brackets) = name.split_at(open.unwrap_or(name.len()));
    let base: Vec<u8> = base.iter().map(|&byte| if b" .[".contains(&byte) { b'_' } else { byte }).collect();
    // Browsers vouch for cookies with these prefixes, so mangling must not be able to forge one.
    let forged = [&b"__Host-"[..], b"__Secure-"].iter().any(|mark| base.starts_with(mark) && !name.starts_with(mark));
    (!forged).then_some((base, brackets))
}

/// A field's name as PHP spells it.
pub(crate) fn php_name(name: &str) -> Option<Vec<u8>> {
    split_name(name.as_bytes()).map(|(base, brackets)| [&base, brackets].concat())
}

/// The key in the first pair of brackets, which is `None` for `[]`, and what follows the pair.
fn split_key(brackets: &[u8]) -> Option<(Option<&[u8]>, &[u8])> {
    let inside = brackets.strip_prefix(b"[")?;
    let (key, rest) = inside.split_at(inside.iter().position(|&byte| byte == b']')?);
    Some(((!matches!(key, [] | [b' ' | b'\t'..=b'\r'])).then_some(key), &rest[1..]))
}

/// Builds one level of an array.
#[derive(Default)]
pub(crate) struct Fields {
    entries: Entries,
    /// `name[]` takes the integer key after this one.
    highest_index: Option<i64>,
}

impl Fields {
    /// Adds one field under its decoded name. The last duplicate wins, but among plain cookies the first.
    pub fn insert(&mut self, syntax: Syntax, name: &[u8], value: Vec<u8>) {
        let Some((base, brackets)) = split_name(name) else { return };
        if !brackets.is_empty() {
            self.nest(
                base,
                Nested { field: Arc::new(Bracketed { brackets: brackets.into(), value: value.into() }), used: 0 },
            );
        } else if syntax != Syntax::Cookie || !self.entries.contains_key(&*base) {
            self.set(base, value);
        }
    }

    /// The level that the next pair of brackets of each field names.
    pub(super) fn nested(fields: &[Nested]) -> Entries {
        let mut level = Self { entries: Entries::with_capacity(1), highest_index: None };
        for Nested { field, used } in fields {
            let Bracketed { brackets, value } = &**field;
            let Some((key, rest)) = split_key(&brackets[*used..]) else { continue };
            let Some(key) = key.map(<[u8]>::to_vec).or_else(|| level.next_index()) else { continue };
            level.highest_index = level.highest_index.max(integer_key(&key));
            match split_key(rest) {
                Some(_) => level.nest(key, Nested { field: field.clone(), used: brackets.len() - rest.len() }),
                None => level.set(key, value.to_vec()),
            }
        }
        level.entries
    }

    /// `None` when the indexes have run out.
    fn next_index(&self) -> Option<Vec<u8>> {
        Some(self.highest_index.map_or(Some(0), |highest| highest.checked_add(1))?.to_string().into())
    }

    fn set(&mut self, key: Vec<u8>, value: Vec<u8>) {
        match String::from_utf8(value) {
            Ok(text) => self.replace(key, Param::Text(text), None),
            Err(error) => {
                let text = String::from_utf8_lossy(error.as_bytes()).into();
                self.replace(key, Param::Text(text), Some(error.into_bytes().into()));
            }
        }
    }

    fn nest(&mut self, key: Vec<u8>, field: Nested) {
        match self.entries.get_mut(&*key) {
            Some(Entry { param: Param::Array(array), .. }) => array.unread.push(field),
            _ => self.replace(key, Param::Array(Params { entries: Default::default(), unread: vec![field] }), None),
        }
    }

    fn replace(&mut self, key: Vec<u8>, param: Param, raw_value: Option<Box<[u8]>>) {
        let lossy_name = str::from_utf8(&key).is_err().then(|| String::from_utf8_lossy(&key).into());
        self.entries.insert(key.into(), Entry { param, lossy_name, raw_value });
    }
}

impl From<Fields> for Params {
    fn from(fields: Fields) -> Self {
        Self { entries: Box::new(fields.entries).into(), unread: Vec::new() }
    }
}
