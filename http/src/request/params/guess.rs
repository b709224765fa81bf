//! Finds out the types that serde does not tell.
//!
//! For a `#[serde(flatten)]` part or a tagged enum, serde first copies the values without saying what they must be.
//! Offering `007` as a number would break a `String`, so every value is offered as text. When serde then refuses
//! one, its error points at that very text and says what it wanted, and the fields are read again.

use std::collections::HashMap;
use std::fmt;

use serde::de::{self, Expected, Unexpected};

/// Tells one text from another with the same characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place(usize, usize);

impl Place {
    pub fn of(text: &str) -> Self {
        Self(text.as_ptr().addr(), text.len())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub(super) enum Scalar {
    #[default]
    Text,
    Number,
    Bool,
    /// An empty value, which is `None`.
    Nothing,
}

/// How to offer a text to a reader that does not say what it wants.
#[derive(Clone, Copy, PartialEq, Default)]
pub(super) struct Guess {
    pub scalar: Scalar,
    pub is_list: bool,
}

#[derive(Default)]
pub(super) struct Guesses {
    by_place: HashMap<Place, Guess>,
    latest: Option<Place>,
}

impl Guesses {
    pub fn get(&self, text: &str) -> Guess {
        self.by_place.get(&Place::of(text)).copied().unwrap_or_default()
    }

    /// Whether another reading could get past `error`. No guess is taken back, so the readings come to an end.
    pub fn learn(&mut self, error: &Error) -> bool {
        let Some(refusal) = error.refusal else { return false };
        let Some(place) = refusal.place.or(self.latest) else { return false };
        let guess = self.by_place.entry(place).or_default();
        let before = *guess;
        match (refusal.place, guess.scalar, refusal.wanted) {
            (Some(_), _, Wanted::List) => guess.is_list = true,
            (Some(Place(_, 0)), Scalar::Text, _) => guess.scalar = Scalar::Nothing,
            (Some(_), Scalar::Text, Wanted::Bool) | (None, Scalar::Nothing, Wanted::Bool) => {
                guess.scalar = Scalar::Bool
            }
            (Some(_), Scalar::Text, Wanted::Other) => guess.scalar = Scalar::Number,
            _ => {}
        }
        self.latest = Some(place);
        *guess != before
    }

    /// The text that `error` is about, if serde refused it after copying it.
    pub fn culprit(&self, error: &Error) -> Option<Place> {
        error.refusal.filter(|_| !error.is_path_whole)?.place.or(self.latest)
    }
}

#[derive(Debug, Clone, Copy)]
enum Wanted {
    Bool,
    List,
    Other,
}

#[derive(Debug, Clone, Copy)]
struct Refusal {
    /// `None` if the value was not offered as text.
    place: Option<Place>,
    wanted: Wanted,
}

#[derive(Debug)]
pub(super) struct Error {
    /// The names of the fields around the fault, outermost first.
    path: Vec<String>,
    /// Whether the last of them is the field at fault.
    is_path_whole: bool,
    message: String,
    refusal: Option<Refusal>,
}

impl Error {
    /// Notes that the error arose within the field `name`.
    pub fn within(mut self, name: &str, is_text: bool) -> Self {
        self.path.insert(0, name.to_owned());
        self.is_path_whole |= is_text;
        self
    }

    /// Notes the field at fault, whose name serde has lost.
    pub fn about(mut self, name: &str) -> Self {
        self.path.push(name.to_owned());
        self
    }

    fn refused(error: de::value::Error, unexpected: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let wanted = match expected.to_string().as_str() {
            "a boolean" => Wanted::Bool,
            "a sequence" => Wanted::List,
            _ => Wanted::Other,
        };
        let place = match unexpected {
            Unexpected::Str(text) => Some(Place::of(text)),
            Unexpected::Map | Unexpected::Seq => return de::Error::custom(error),
            _ => None,
        };
        Self { refusal: Some(Refusal { place, wanted }), ..de::Error::custom(error) }
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { path: Vec::new(), is_path_whole: false, message: message.to_string(), refusal: None }
    }

    fn invalid_type(unexpected: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::refused(de::Error::invalid_type(unexpected, expected), unexpected, expected)
    }

    fn invalid_value(unexpected: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::refused(de::Error::invalid_value(unexpected, expected), unexpected, expected)
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        let error: de::value::Error = de::Error::unknown_variant(variant, expected);
        if variant.is_empty() { Self::refused(error, Unexpected::Str(variant), &"") } else { Self::custom(error) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.iter().try_for_each(|name| write!(f, "field `{name}`: "))?;
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
