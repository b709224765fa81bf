//! Reads fields into serde types. Every value is text, so the target type decides what it means.

use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Error as _, IntoDeserializer, Unexpected, Visitor};

use super::guess::{Error, Guess, Guesses, Place, Scalar};
use super::{Entry, Param, Params, is_list, named};

pub(super) fn read<T: DeserializeOwned>(params: &Params) -> Result<T, Error> {
    let mut guesses = Guesses::default();
    loop {
        match T::deserialize(Field { value: Value::Array(params), guesses: &guesses }) {
            Err(error) if guesses.learn(&error) => {}
            Err(error) if let Some(name) = guesses.culprit(&error).and_then(|place| name_at(params, place)) => {
                return Err(error.about(name));
            }
            read => return read,
        }
    }
}

fn name_at(params: &Params, place: Place) -> Option<&str> {
    fields(params).find_map(|(name, value)| match value {
        Value::Text { text, .. } => (Place::of(text) == place).then_some(name),
        Value::Array(array) => name_at(array, place),
    })
}

fn fields(params: &Params) -> impl Iterator<Item = (&str, Value<'_>)> {
    named(params.entries()).map(|(name, Entry { param, raw_value, .. })| match param {
        // Empty strings share one address, and a value needs a place of its own.
        Param::Text(text) if text.is_empty() => (name, Value::Text { text: &name[..0], bytes: &[] }),
        Param::Text(text) => (name, Value::Text { text, bytes: raw_value.as_deref().unwrap_or(text.as_bytes()) }),
        Param::Array(array) => (name, Value::Array(array)),
    })
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Text { text: &'a str, bytes: &'a [u8] },
    Array(&'a Params),
}

#[derive(Clone, Copy)]
struct Field<'a, 'g> {
    value: Value<'a>,
    guesses: &'g Guesses,
}

fn parse_bool(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Some(true),
        "0" | "false" | "off" | "no" | "" => Some(false),
        _ => None,
    }
}

/// A text that is offered as it was guessed.
struct Guessed<'a>(&'a str, Guess);

impl<'a> de::Deserializer<'a> for Guessed<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Self(text, guess) = self;
        if guess.is_list {
            let only = Self(text, Guess { is_list: false, ..guess });
            return SeqDeserializer::new(std::iter::once(only)).deserialize_any(visitor);
        }
        match guess.scalar {
            Scalar::Nothing => visitor.visit_unit(),
            Scalar::Bool if let Some(truth) = parse_bool(text) => visitor.visit_bool(truth),
            Scalar::Number if let Ok(number) = text.trim().parse() => visitor.visit_u64(number),
            Scalar::Number if let Ok(number) = text.trim().parse() => visitor.visit_i64(number),
            Scalar::Number if let Ok(number) = text.trim().parse() => visitor.visit_f64(number),
            _ => visitor.visit_borrowed_str(text),
        }
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>> bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'a> IntoDeserializer<'a, Error> for Guessed<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> IntoDeserializer<'a, Error> for Field<'a, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! parse_numbers {
    ($($method:ident $visit:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            let Value::Text { text, .. } = self.value else { return self.deserialize_any(visitor) };
            match text.trim().parse() {
                Ok(number) => visitor.$visit(number),
                Err(_) => Err(Error::invalid_value(Unexpected::Str(text), &visitor)),
            }
        }
    )*};
}

impl<'a> de::Deserializer<'a> for Field<'a, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Text { text, .. } => Guessed(text, self.guesses.get(text)).deserialize_any(visitor),
            Value::Array(array) if is_list(array.entries()) => self.deserialize_seq(visitor),
            Value::Array(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::Text { text, .. } = self.value else { return self.deserialize_any(visitor) };
        visitor.visit_borrowed_str(text)
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::Text { bytes, .. } = self.value else { return self.deserialize_any(visitor) };
        visitor.visit_borrowed_bytes(bytes)
    }

    fn deserialize_byte_buf<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::Text { text, .. } = self.value else { return self.deserialize_any(visitor) };
        match parse_bool(text) {
            Some(truth) => visitor.visit_bool(truth),
            None => Err(Error::invalid_value(Unexpected::Str(text), &visitor)),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if matches!(self.value, Value::Text { text: "", .. }) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Text { .. } => SeqDeserializer::new(std::iter::once(self)).deserialize_any(visitor),
            Value::Array(array) => {
                SeqDeserializer::new(fields(array).map(|(_, value)| Self { value, ..self })).deserialize_any(visitor)
            }
        }
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::Array(array) = self.value else { return self.deserialize_any(visitor) };
        visitor.visit_map(Map { fields: fields(array), current: ("", self) })
    }

    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        let Value::Text { text, .. } = self.value else { return self.deserialize_any(visitor) };
        visitor.visit_enum(text.into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    parse_numbers! {
        deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32 deserialize_i64 visit_i64
        deserialize_u8 visit_u8 deserialize_u16 visit_u16 deserialize_u32 visit_u32 deserialize_u64 visit_u64
        deserialize_i128 visit_i128 deserialize_u128 visit_u128 deserialize_f32 visit_f32 deserialize_f64 visit_f64
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>> unit unit_struct tuple tuple_struct identifier
    }
}

/// Puts the field's name in front of any error about its value.
struct Map<'a, 'g, I> {
    fields: I,
    current: (&'a str, Field<'a, 'g>),
}

impl<'a, I: Iterator<Item = (&'a str, Value<'a>)>> de::MapAccess<'a> for Map<'a, '_, I> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        let Some((name, value)) = self.fields.next() else { return Ok(None) };
        let guesses = self.current.1.guesses;
        self.current = (name, Field { value, guesses });
        seed.deserialize(Field { value: Value::Text { text: name, bytes: name.as_bytes() }, guesses }).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let (name, field) = self.current;
        seed.deserialize(field).map_err(|error| error.within(name, matches!(field.value, Value::Text { .. })))
    }
}
