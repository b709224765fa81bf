//! Query strings, forms and cookies, as the nested arrays that PHP makes of them.

mod de;
mod parse;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

pub(crate) use parse::{InputLimits, Syntax};

use crate::{Error, Result};

/// The fields of a query string, a form or the cookies, in the order sent: a PHP array.
///
/// `tags[]=a&tags[]=b` is a list and `user[name]=x` nests. It serializes as `json_encode` would print it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Params {
    entries: IndexMap<String, Param>,
    /// `name[]` takes the integer key after this one.
    highest_index: Option<i64>,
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

impl Params {
    /// The value of `name`, unless it is missing or an array.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.entries.get(name)?.as_str()
    }

    /// The fields that were sent as `name[...]`.
    pub fn array(&self, name: &str) -> Option<&Params> {
        match self.entries.get(name)? {
            Param::Array(array) => Some(array),
            Param::Text(_) => None,
        }
    }

    /// The values that were sent as `name[]`; none if there is no such array.
    pub fn list(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.array(name).into_iter().flat_map(|array| array.entries.values()).filter_map(Param::as_str)
    }

    /// Every field, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Param)> {
        self.entries.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// How many fields there are at this level.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Reads the fields into a serde type.
    ///
    /// Numbers are parsed from their text, a checkbox's `on` is `true`, and an empty value is `None`.
    /// The error is a [`BadRequest`](crate::ErrorKind::BadRequest) that names the field.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(de::Field::Array(self)).map_err(Error::bad_request)
    }

    fn is_list(&self) -> bool {
        !self.is_empty() && self.entries.keys().zip(0..).all(|(key, index)| integer_key(key) == Some(index))
    }
}

impl Serialize for Params {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        if self.is_list() { serializer.collect_seq(self.entries.values()) } else { serializer.collect_map(self.iter()) }
    }
}

/// PHP takes a key for an integer only in its canonical spelling: `7`, but not `07` or `+7`.
fn integer_key(key: &str) -> Option<i64> {
    key.parse().ok().filter(|index: &i64| index.to_string() == key)
}
