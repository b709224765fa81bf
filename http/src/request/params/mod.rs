//! Query strings, forms and cookies, as the nested arrays that PHP makes of them.

mod de;
mod guess;
mod parse;

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

#[cfg(feature = "multipart")]
pub(super) use parse::Fields;
pub(super) use parse::php_name;
pub(crate) use parse::{InputLimits, Syntax};

use crate::{Error, Result};

/// The fields of a query string, a form or the cookies, in the order sent: a PHP array.
///
/// `tags[]=a&tags[]=b` is a list and `user[name]=x` nests. It serializes as `json_encode` would print it.
/// Bytes that are not UTF-8 read as U+FFFD, except through [`bytes`](Self::bytes) and [`iter_bytes`](Self::iter_bytes).
#[derive(Clone, Default)]
pub struct Params {
    // A nested array is built when it is first read, because two bytes of input can ask for a whole hash map.
    entries: OnceLock<Box<Entries>>,
    unread: Vec<Nested>,
}

/// A field below the top level.
#[derive(Clone)]
struct Nested {
    field: Arc<Bracketed>,
    /// How much of the brackets the levels above have used.
    used: usize,
}

struct Bracketed {
    brackets: Box<[u8]>,
    value: Box<[u8]>,
}

type Entries = IndexMap<Box<[u8]>, Entry>;

#[derive(Clone, PartialEq, Eq)]
struct Entry {
    param: Param,
    /// The name as text, if it is not UTF-8.
    lossy_name: Option<Box<str>>,
    /// The value as sent, if it is not UTF-8.
    raw_value: Option<Box<[u8]>>,
}

/// One field of [`Params`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Param {
    /// A plain value.
    Text(String),
    /// A name with brackets.
    Array(Params),
}

impl Param {
    /// The value, unless it is an array.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Array(_) => None,
        }
    }
}

impl Entry {
    fn bytes(&self) -> Option<&[u8]> {
        self.raw_value.as_deref().or(self.param.as_str().map(str::as_bytes))
    }
}

impl Params {
    /// The value of `name`, unless it is missing or an array.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.entries().get(name.as_bytes())?.param.as_str()
    }

    /// Like [`get`](Self::get), but the bytes as the client sent them: for text in GBK or another legacy encoding.
    pub fn bytes(&self, name: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.entries().get(name.as_ref())?.bytes()
    }

    /// The fields that were sent as `name[...]`.
    pub fn array(&self, name: &str) -> Option<&Params> {
        match &self.entries().get(name.as_bytes())?.param {
            Param::Array(array) => Some(array),
            Param::Text(_) => None,
        }
    }

    /// The values that were sent as `name[]`; none if there is no such array.
    pub fn list(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.array(name).into_iter().flat_map(Self::iter).filter_map(|(_, value)| value.as_str())
    }

    /// Every field, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Param)> {
        named(self.entries()).map(|(name, entry)| (name, &entry.param))
    }

    /// The name and value of every field that is not an array, in order, as the client's own bytes.
    pub fn iter_bytes(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.entries().iter().filter_map(|(name, entry)| Some((&**name, entry.bytes()?)))
    }

    /// How many fields there are at this level.
    pub fn len(&self) -> usize {
        self.entries().len()
    }

    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.entries().is_empty()
    }

    /// Reads the fields into a serde type.
    ///
    /// Numbers are parsed from their text, a checkbox's `on` is `true`, and an empty value is `None`.
    /// The error is a [`BadRequest`](crate::ErrorKind::BadRequest) that names the field.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        // The nested arrays that reading builds go away with the copy.
        let is_nested = self.entries().values().any(|entry| entry.param.as_str().is_none());
        let params = if is_nested { Cow::Owned(self.clone()) } else { Cow::Borrowed(self) };
        de::read(&params).map_err(Error::bad_request)
    }

    fn entries(&self) -> &Entries {
        self.entries.get_or_init(|| Box::new(parse::Fields::nested(&self.unread)))
    }

    /// The entries for one look, without keeping them if they have to be built.
    fn peek(&self) -> Cow<'_, Entries> {
        self.entries
            .get()
            .map_or_else(|| Cow::Owned(parse::Fields::nested(&self.unread)), |entries| Cow::Borrowed(&**entries))
    }
}

fn named(entries: &Entries) -> impl Iterator<Item = (&str, &Entry)> {
    entries.iter().map(|(name, entry)| (str::from_utf8(name).ok().or(entry.lossy_name.as_deref()).unwrap_or(""), entry))
}

fn is_list(entries: &Entries) -> bool {
    !entries.is_empty() && entries.keys().zip(0..).all(|(key, index)| integer_key(key) == Some(index))
}

/// PHP takes a key for an integer only in its canonical spelling: `7`, but not `07` or `+7`.
fn integer_key(key: &[u8]) -> Option<i64> {
    let key = str::from_utf8(key).ok()?;
    key.parse().ok().filter(|index: &i64| index.to_string() == key)
}

impl Serialize for Params {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let entries = self.peek();
        if is_list(&entries) {
            serializer.collect_seq(entries.values().map(|entry| &entry.param))
        } else {
            serializer.collect_map(named(&entries).map(|(name, entry)| (name, &entry.param)))
        }
    }
}

impl fmt::Debug for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(named(&self.peek()).map(|(name, entry)| (name, &entry.param))).finish()
    }
}

impl PartialEq for Params {
    fn eq(&self, other: &Self) -> bool {
        self.peek() == other.peek()
    }
}

impl Eq for Params {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deep_names_keep_no_more_arrays_than_were_asked_for() {
        let input = format!("a{0}=1&b{0}=2", "[]".repeat(64));
        let params = Syntax::UrlEncoded.parse(std::iter::once(input.as_bytes()));
        let expected = format!(r#"{{"a":{0}"1"{1},"b":{0}"2"{1}}}"#, "[".repeat(64), "]".repeat(64));
        assert_eq!(serde_json::to_string(&params).unwrap(), expected);
        assert_eq!(params.parse::<serde_json::Value>().unwrap().to_string(), expected);

        let is_built = |array: &Params| array.entries.get().is_some();
        let (a, b) = (params.array("a").unwrap(), params.array("b").unwrap());
        let inner = a.array("0").unwrap();
        assert_eq!([a, inner, b].map(is_built), [true, false, false]);
    }
}
