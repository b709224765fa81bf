//! PHP's rules for splitting input into fields and for reading the brackets in their names.

use std::borrow::Cow;

use indexmap::map::Entry;
use percent_encoding::percent_decode;

use super::{Param, Params, integer_key};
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

    pub fn check_depth(self, name: &str, source: &str) -> Result<()> {
        if Name::parse(name).is_some_and(|name| name.keys().nth(self.depth).is_some()) {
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
        let mut params = Params::default();
        for (name, value) in inputs.flat_map(|input| self.pairs(input)) {
            params.insert(self, &self.decode_name(name), self.decode(value));
        }
        params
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

    fn decode_name(self, name: &[u8]) -> Cow<'_, str> {
        match self {
            Self::UrlEncoded => self.decode(name).into(),
            Self::Cookie => String::from_utf8_lossy(name),
        }
    }

    fn decode(self, text: &[u8]) -> String {
        if self == Self::UrlEncoded && text.contains(&b'+') {
            let spaced: Vec<u8> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
            return percent_decode(&spaced).decode_utf8_lossy().into_owned();
        }
        percent_decode(text).decode_utf8_lossy().into_owned()
    }
}

/// A field's name, split at its first bracket.
struct Name<'a> {
    base: String,
    brackets: &'a str,
}

impl<'a> Name<'a> {
    /// `None` for a name that PHP drops.
    fn parse(name: &'a str) -> Option<Self> {
        let name = name.split('\0').next()?.trim_start_matches(' ');
        if name.is_empty() || name.starts_with('[') {
            return None;
        }
        let open = name.find('[').filter(|&open| name[open..].contains(']'));
        let (base, brackets) = name.split_at(open.unwrap_or(name.len()));
        let base = base.replace([' ', '.', '['], "_");
        // Browsers vouch for cookies with these prefixes, so mangling must not be able to forge one.
        let forged = ["__Host-", "__Secure-"].iter().any(|mark| base.starts_with(mark) && !name.starts_with(mark));
        (!forged).then_some(Self { base, brackets })
    }

    /// The key in each pair of brackets; `None` for `[]`.
    fn keys(&self) -> impl Iterator<Item = Option<&'a str>> + use<'a> {
        let mut rest = self.brackets;
        std::iter::from_fn(move || {
            let (key, after) = rest.strip_prefix('[')?.split_once(']')?;
            rest = after;
            Some((!matches!(key.as_bytes(), [] | [b' ' | b'\t'..=b'\r'])).then_some(key))
        })
    }
}

impl Params {
    /// Adds one field under its decoded name. The last duplicate wins, but among plain cookies the first.
    pub(crate) fn insert(&mut self, syntax: Syntax, name: &str, value: String) -> Option<()> {
        let name = Name::parse(name)?;
        if syntax == Syntax::Cookie && name.brackets.is_empty() && self.entries.contains_key(&name.base) {
            return None;
        }
        let keys = name.keys();
        let mut entry = self.entry(Some(name.base))?;
        for key in keys {
            entry = entry.or_insert(Param::Text(String::new())).make_array().entry(key.map(str::to_owned))?;
        }
        entry.insert_entry(Param::Text(value));
        Some(())
    }

    /// The place for `key`, or for the next index. `None` when the indexes have run out.
    fn entry(&mut self, key: Option<String>) -> Option<Entry<'_, String, Param>> {
        let key = match key {
            Some(key) => key,
            None => self.highest_index.map_or(Some(0), |highest| highest.checked_add(1))?.to_string(),
        };
        self.highest_index = self.highest_index.max(integer_key(&key));
        Some(self.entries.entry(key))
    }
}

impl Param {
    fn make_array(&mut self) -> &mut Params {
        match self {
            Self::Array(array) => array,
            Self::Text(_) => {
                *self = Self::Array(Params::default());
                self.make_array()
            }
        }
    }
}
