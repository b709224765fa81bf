//! Reads fields into serde types. Every value is text, so the target type decides what it means.

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeSeed, Error as _, IntoDeserializer, Unexpected, Visitor};

use super::{Param, Params};

#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    Text(&'a str),
    Array(&'a Params),
}

impl<'a> From<&'a Param> for Field<'a> {
    fn from(param: &'a Param) -> Self {
        match param {
            Param::Text(text) => Self::Text(text),
            Param::Array(array) => Self::Array(array),
        }
    }
}

impl<'a> IntoDeserializer<'a> for Field<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! parse_numbers {
    ($($method:ident $visit:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            let Self::Text(text) = self else { return self.deserialize_any(visitor) };
            match text.trim().parse() {
                Ok(number) => visitor.$visit(number),
                Err(_) => Err(Error::invalid_value(Unexpected::Str(text), &visitor)),
            }
        }
    )*};
}

impl<'a> de::Deserializer<'a> for Field<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Text(text) => visitor.visit_borrowed_str(text),
            Self::Array(array) if array.is_list() => self.deserialize_seq(visitor),
            Self::Array(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Self::Text(text) = self else { return self.deserialize_any(visitor) };
        match text.trim().to_ascii_lowercase().as_str() {
            "1" | "true" | "on" | "yes" => visitor.visit_bool(true),
            "0" | "false" | "off" | "no" | "" => visitor.visit_bool(false),
            _ => Err(Error::invalid_value(Unexpected::Str(text), &visitor)),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if matches!(self, Self::Text("")) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Text(_) => SeqDeserializer::new(std::iter::once(self)).deserialize_any(visitor),
            Self::Array(array) => {
                SeqDeserializer::new(array.entries.values().map(Field::from)).deserialize_any(visitor)
            }
        }
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Self::Array(array) = self else { return self.deserialize_any(visitor) };
        let entries = MapDeserializer::new(array.iter().map(|(name, value)| (Field::Text(name), Field::from(value))));
        visitor.visit_map(NamedErrors { entries, names: array.entries.keys() })
    }

    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        let Self::Text(text) = self else { return self.deserialize_any(visitor) };
        visitor.visit_enum(text.into_deserializer())
    }

    parse_numbers! {
        deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32 deserialize_i64 visit_i64
        deserialize_u8 visit_u8 deserialize_u16 visit_u16 deserialize_u32 visit_u32 deserialize_u64 visit_u64
        deserialize_i128 visit_i128 deserialize_u128 visit_u128 deserialize_f32 visit_f32 deserialize_f64 visit_f64
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>> char str string bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

/// Puts the field's name in front of any error about its value.
struct NamedErrors<'a, M> {
    entries: M,
    names: indexmap::map::Keys<'a, String, Param>,
}

impl<'a, M: de::MapAccess<'a, Error = Error>> de::MapAccess<'a> for NamedErrors<'a, M> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        self.entries.next_key_seed(seed)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let name = self.names.next().map_or("", String::as_str);
        self.entries.next_value_seed(seed).map_err(|error| Error::custom(format_args!("field `{name}`: {error}")))
    }
}
