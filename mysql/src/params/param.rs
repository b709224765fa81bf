//! One parameter, before it is known which placeholder it is for.

use serde_json::Value as Json;

use super::Argument;

/// One parameter of any type, for a `Vec` of parameters whose types differ. [`IntoParam::into_param`] makes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Param(pub(super) Kind);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    One(Argument),
    /// A `Vec<u8>` or the like, which under `IN (?)` could as well be meant as a list of numbers.
    Bytes(Vec<u8>),
    List(Vec<Param>),
    /// A list under `IN (?)`, and JSON text elsewhere.
    JsonArray(Vec<Json>),
    /// Its text, which is refused under `IN (?)`: PHP encodes a list with gaps in its keys as an object.
    JsonObject(String),
    /// What it is, in words that follow "is".
    Unfit(&'static str),
}

/// A type that can be a statement's parameter. Your own type converts to one that already can:
///
/// ```
/// use may_swoole_mysql::{IntoParam, Param};
///
/// #[derive(Clone)]
/// struct UserId(u64);
///
/// impl IntoParam for UserId {
///     fn into_param(self) -> Param {
///         self.0.into_param()
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a parameter of a statement",
    note = "pass a number, text, bytes, a date, JSON, or an `Option` or a list of these; or implement `IntoParam`"
)]
pub trait IntoParam: Sized {
    /// Converts the value.
    fn into_param(self) -> Param;

    /// Lets a `Vec<u8>` be bytes, where any other `Vec` is a list.
    #[doc(hidden)]
    fn vec_into_param(items: Vec<Self>) -> Param {
        Param::list(items)
    }
}

impl Param {
    /// A list for `IN (?)`, from any iterator. A `Vec`, a slice, an array or a set is one as it is.
    pub fn list(items: impl IntoIterator<Item: IntoParam>) -> Self {
        Self(Kind::List(items.into_iter().map(IntoParam::into_param).collect()))
    }

    pub(crate) fn of(argument: impl Into<Argument>) -> Self {
        Self(Kind::One(argument.into()))
    }

    /// Whether it holds several values.
    pub(super) fn is_collection(&self) -> bool {
        matches!(self.0, Kind::List(_) | Kind::JsonArray(_) | Kind::JsonObject(_))
    }

    /// The value for a placeholder. An error says what the parameter is.
    pub(super) fn into_argument(self, takes_list: bool) -> Result<Argument, &'static str> {
        match self.0 {
            Kind::One(Argument::Float(number)) if !number.is_finite() => Err(NOT_FINITE),
            Kind::One(Argument::Double(number)) if !number.is_finite() => Err(NOT_FINITE),
            Kind::One(argument) => Ok(argument),
            Kind::Bytes(_) if takes_list => Err("bytes, and `IN (?)` takes a list: write `Param::list(bytes)` for \
                the numbers in them, or `[bytes]` for one binary value"),
            Kind::Bytes(bytes) => Ok(Argument::Bytes(bytes)),
            Kind::List(items) if takes_list => {
                items.into_iter().map(|item| item.into_argument(false)).collect::<Result<_, _>>().map(Argument::List)
            }
            Kind::List(_) => Err(MISPLACED_LIST),
            Kind::JsonArray(items) if takes_list && items.iter().any(|item| item.is_array() || item.is_object()) => {
                Err("a JSON array that holds arrays or objects, and `IN (?)` takes a list of single values")
            }
            Kind::JsonArray(items) if takes_list => Self::list(items).into_argument(true),
            Kind::JsonArray(items) => Ok(Argument::Bytes(Json::Array(items).to_string().into())),
            Kind::JsonObject(_) if takes_list => Err("a JSON object, and `IN (?)` takes a list"),
            Kind::JsonObject(text) => text.into_param().into_argument(false),
            Kind::Unfit(what) => Err(what),
        }
    }
}

pub(super) const MISPLACED_LIST: &str =
    "a list where one value belongs: a list must be flat, and stand alone in `IN (?)`";
const NOT_FINITE: &str = "NaN or infinite, which SQL has no value for";
