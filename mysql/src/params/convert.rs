//! The Rust types that are parameters.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashSet, VecDeque},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use mysql_common::{Value, constants::ColumnType::MYSQL_TYPE_TIME};
use serde_json::Value as Json;

use super::{Argument, IntoParam, Param, param::Kind};

macro_rules! into_param {
    ($($([$($generics:tt)*])? for $($type:ty),+ => |$value:ident| $param:expr;)*) => {
        $(into_param!(@each [$($($generics)*)?] $($type),+ => $value, $param);)*
    };
    (@each $generics:tt $($type:ty),+ => $value:ident, $param:expr) => {
        $(into_param!(@one $generics $type => $value, $param);)+
    };
    (@one [$($generics:tt)*] $type:ty => $value:ident, $param:expr) => {
        impl<$($generics)*> IntoParam for $type {
            fn into_param(self) -> Param {
                let $value = self;
                $param
            }
        }
    };
}

into_param! {
    for Param => |param| param;
    for Value => |value| Param::of(value);
    for bool, i8, i16, i32, i64, isize, u16, u32, u64, usize, f32, f64 => |number| Param::of(Value::from(number));
    for i128, u128 => |number| match Value::from(number) {
        Value::Bytes(_) => Param::of(Argument::Decimal(number.to_string())),
        fitting => Param::of(fitting),
    };
    for String => |text| Param::of(Argument::Bytes(text.into()));
    for &str, Box<str>, Cow<'_, str> => |text| String::from(text).into_param();
    for char, Arc<str>, Rc<str> => |text| text.to_string().into_param();
    for Duration => |span| time_span(false, span);
    for uuid::Uuid => |id| Param::of(Argument::Bytes(id.into()));
    for Json => |json| match json {
        Json::Null => Param::of(Argument::Null),
        Json::Bool(truth) => truth.into_param(),
        Json::Number(number) => number.as_i128().map_or_else(|| number.as_f64().into_param(), i128::into_param),
        Json::String(text) => text.into_param(),
        Json::Array(items) => Param(Kind::JsonArray(items)),
        Json::Object(_) => Param(Kind::JsonObject(json.to_string())),
    };
    [T: IntoParam] for Option<T> => |value| value.map_or(Param::of(Argument::Null), T::into_param);
    [T: IntoParam] for Vec<T> => |items| T::vec_into_param(items);
    [T: IntoParam] for Box<[T]> => |items| T::vec_into_param(items.into_vec());
    [T: IntoParam, const N: usize] for [T; N] => |items| T::vec_into_param(items.into());
    [T: IntoParam + Clone] for &[T], Arc<[T]>, Rc<[T]>, Cow<'_, [T]> => |items| T::vec_into_param(items.to_vec());
    [T: IntoParam] for BTreeSet<T>, VecDeque<T> => |items| Param::list(items);
    [T: IntoParam, S] for HashSet<T, S> => |items| Param::list(items);
    [T: IntoParam + Clone] for &T => |value| T::clone(value).into_param();
}

impl IntoParam for u8 {
    fn into_param(self) -> Param {
        Param::of(Argument::Int(self.into()))
    }

    fn vec_into_param(bytes: Vec<u8>) -> Param {
        Param(Kind::Bytes(bytes))
    }
}

fn time_span(is_negative: bool, span: Duration) -> Param {
    let seconds = span.as_secs();
    if seconds >= 839 * 3600 {
        return Param(Kind::Unfit("a duration beyond the 838 hours of a TIME: pass its seconds"));
    }
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    let time =
        Value::Time(is_negative, days as u32, hours as u8, minutes as u8, (seconds % 60) as u8, span.subsec_micros());
    Param::of(Argument::Temporal(MYSQL_TYPE_TIME, time))
}

/// A `DATE`, or with `time` since midnight a `DATETIME`.
#[cfg(any(feature = "chrono", feature = "time"))]
fn date(year: i32, month: u8, day: u8, time: Option<Duration>) -> Param {
    use mysql_common::constants::ColumnType::{MYSQL_TYPE_DATE, MYSQL_TYPE_DATETIME};
    let Ok(year @ ..=9999) = u16::try_from(year) else {
        return Param(Kind::Unfit("a date outside the years 0 to 9999"));
    };
    let (kind, time) = time.map_or((MYSQL_TYPE_DATE, Duration::ZERO), |time| (MYSQL_TYPE_DATETIME, time));
    let [hour, minute, second] =
        [time.as_secs() / 3600, time.as_secs() / 60 % 60, time.as_secs() % 60].map(|n| n as u8);
    Param::of(Argument::Temporal(kind, Value::Date(year, month, day, hour, minute, second, time.subsec_micros())))
}

#[cfg(feature = "chrono")]
mod with_chrono {
    use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, Timelike};

    use super::*;

    /// The servers know no leap second, so it ends as the second before it does.
    fn since_midnight(time: NaiveTime) -> Duration {
        Duration::new(time.num_seconds_from_midnight().into(), time.nanosecond().min(999_999_999))
    }

    into_param! {
        for NaiveDate => |day| date(day.year(), day.month() as u8, day.day() as u8, None);
        for NaiveDateTime => |at| date(at.year(), at.month() as u8, at.day() as u8, Some(since_midnight(at.time())));
        for NaiveTime => |time| time_span(false, since_midnight(time));
    }
}

#[cfg(feature = "time")]
into_param! {
    for time::Date => |day| date(day.year(), day.month().into(), day.day(), None);
    for time::PrimitiveDateTime => |at| {
        date(at.year(), at.month().into(), at.day(), Some((at.time() - time::Time::MIDNIGHT).unsigned_abs()))
    };
    for time::Time => |time| (time - time::Time::MIDNIGHT).into_param();
    for time::Duration => |span| time_span(span.is_negative(), span.unsigned_abs());
}

#[cfg(feature = "rust_decimal")]
into_param! {
    for rust_decimal::Decimal => |number| Param::of(Argument::Decimal(number.to_string()));
}
