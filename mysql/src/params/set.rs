//! All parameters of one statement.

use std::collections::{BTreeMap, HashMap};

use super::{Argument, IntoParam, Param, param::MISPLACED_LIST};
use crate::sql::{Place, Placeholders};

/// The parameters of a statement. These convert to it:
///
/// - `()` for none;
/// - a tuple, a `Vec` or an array for `?`;
/// - [`params!`](crate::params!), a struct with `#[derive(Params)]`, a map or a `Vec` of pairs for `:name`.
#[derive(Clone, Debug, PartialEq)]
pub struct Params(Given);

#[derive(Clone, Debug, PartialEq)]
enum Given {
    Tuple(Vec<Param>),
    /// As a tuple, except that it is the list of a statement whose only placeholder is `IN (?)`.
    Sequence(Vec<Param>),
    Named(Vec<(String, Param)>),
    Bound(Vec<Argument>),
}

/// Named parameters: `params! { "id" => 7, ":name" => name }`. A bare variable stands for its own name.
#[macro_export]
macro_rules! params {
    (@pair $name:ident) => { $crate::params!(@pair ::core::stringify!($name) => $name) };
    (@pair $name:expr => $value:expr) => { (::std::string::String::from($name), $crate::IntoParam::into_param($value)) };
    (@list [$($pair:expr,)*] $(,)?) => {
        $crate::Params::named::<::std::string::String, $crate::Param>([$($pair),*])
    };
    (@list [$($pair:expr,)*] $name:ident $(, $($rest:tt)*)?) => {
        $crate::params!(@list [$($pair,)* $crate::params!(@pair $name),] $($($rest)*)?)
    };
    (@list [$($pair:expr,)*] $name:expr => $value:expr $(, $($rest:tt)*)?) => {
        $crate::params!(@list [$($pair,)* $crate::params!(@pair $name => $value),] $($($rest)*)?)
    };
    (@list $($rest:tt)*) => { ::core::compile_error!("expected `\"name\" => value` or a variable, with commas between") };
    ($($given:tt)*) => { $crate::params!(@list [] $($given)*) };
}

impl Params {
    /// Named parameters from pairs of a name, with or without its colon, and a value.
    pub fn named<N: Into<String>, V: IntoParam>(pairs: impl IntoIterator<Item = (N, V)>) -> Self {
        Self(Given::Named(pairs.into_iter().map(|(name, value)| (name.into(), value.into_param())).collect()))
    }

    pub(crate) fn bound(arguments: Vec<Argument>) -> Self {
        Self(Given::Bound(arguments))
    }

    fn sequence(values: impl IntoIterator<Item: IntoParam>) -> Self {
        Self(Given::Sequence(values.into_iter().map(IntoParam::into_param).collect()))
    }

    /// The values in the order of the placeholders. Whether positional ones are too few or too many is not judged here.
    pub(crate) fn bind(self, placeholders: &Placeholders) -> Result<Vec<Argument>, String> {
        let takes_list = |index: usize| matches!(placeholders.place(index), Some(Place::List { .. }));
        let in_order = match self.0 {
            Given::Bound(arguments) => return Ok(arguments),
            Given::Named(pairs) => by_name(pairs, placeholders)?,
            Given::Tuple(_) | Given::Sequence(_) if let Some(name) = placeholders.name(0) => {
                return Err(format!("the statement has named parameters such as `{name}`: give them with `params!`"));
            }
            Given::Sequence(values)
                if placeholders.len() == 1 && takes_list(0) && !values.iter().any(Param::is_collection) =>
            {
                vec![Param::list(values)]
            }
            Given::Tuple(values) | Given::Sequence(values) => values,
        };
        let bind = |(index, param): (usize, Param)| {
            // JSON would otherwise pass as its text, and match nothing.
            let is_misplaced = param.is_collection() && placeholders.is_item(index) && !takes_list(index);
            let argument = if is_misplaced { Err(MISPLACED_LIST) } else { param.into_argument(takes_list(index)) };
            argument.map_err(|what| match placeholders.name(index) {
                Some(name) => format!("parameter `{name}` is {what}"),
                None => format!("parameter {} is {what}", index + 1),
            })
        };
        in_order.into_iter().enumerate().map(bind).collect()
    }
}

/// Names that the statement does not use are passed over, so that one struct can serve several statements.
fn by_name(pairs: Vec<(String, Param)>, placeholders: &Placeholders) -> Result<Vec<Param>, String> {
    let mut in_order = vec![None; placeholders.len()];
    for (name, param) in pairs {
        let name = name.strip_prefix(':').unwrap_or(&name);
        let indexes = placeholders.indexes_of(name);
        for (&index, param) in indexes.iter().zip(std::iter::repeat_n(param, indexes.len())) {
            if in_order[index].replace(param).is_some() {
                return Err(format!("parameter `{name}` is given twice"));
            }
        }
    }
    let missing = |index| match placeholders.name(index) {
        Some(name) => format!("parameter `{name}` is missing"),
        None => "the statement has `?`, and was given named parameters: give it a tuple or a `Vec`".into(),
    };
    in_order.into_iter().enumerate().map(|(index, param)| param.ok_or_else(|| missing(index))).collect()
}

/// Converts from each type, and from a reference to it.
macro_rules! from {
    ($([$($generics:tt)*] $type:ty => $convert:expr;)*) => {$(
        impl<$($generics)*> From<$type> for Params {
            fn from(values: $type) -> Self {
                ($convert)(values)
            }
        }

        impl<'a, $($generics)*> From<&'a $type> for Params
        where
            $type: Clone,
        {
            fn from(values: &'a $type) -> Self {
                Self::from(<$type>::clone(values))
            }
        }
    )*};
}

from! {
    [] () => |()| Self(Given::Tuple(Vec::new()));
    [T: IntoParam] Vec<T> => Self::sequence;
    [T: IntoParam, const N: usize] [T; N] => Self::sequence;
    [N: Into<String>, V: IntoParam] Vec<(N, V)> => Self::named;
    [N: Into<String>, V: IntoParam] BTreeMap<N, V> => Self::named;
    [N: Into<String>, V: IntoParam, S] HashMap<N, V, S> => Self::named;
    [] serde_json::Map<String, serde_json::Value> => Self::named;
}

macro_rules! from_tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        from! {
            [$first: IntoParam, $($rest: IntoParam),*] ($first, $($rest),*) => {
                #[allow(non_snake_case)]
                |($first, $($rest),*): ($first, $($rest),*)| {
                    Self(Given::Tuple(vec![$first.into_param(), $($rest.into_param()),*]))
                }
            };
        }
        from_tuples!($($rest)*);
    };
}
from_tuples!(A B C D E F G H I J K L);

impl<T: IntoParam + Clone> From<&[T]> for Params {
    fn from(values: &[T]) -> Self {
        Self::sequence(values)
    }
}

impl From<&Params> for Params {
    fn from(params: &Params) -> Self {
        params.clone()
    }
}
