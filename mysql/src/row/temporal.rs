//! Reads dates and times. Text becomes what the binary protocol gives, so that one conversion serves both.

use std::time::Duration;

use mysql_common::Value;

use super::cell::{Cell, FromValue, from_value};

from_value! {
    Duration => |cell| convert(cell);
}

#[cfg(feature = "chrono")]
from_value! {
    chrono::NaiveDate, chrono::NaiveDateTime, chrono::NaiveTime => |cell| convert(cell);
}

#[cfg(feature = "time")]
from_value! {
    time::Date, time::PrimitiveDateTime, time::Time, time::Duration => |cell| convert(cell);
}

fn convert<T: mysql_common::prelude::FromValue>(cell: Cell<'_>) -> Option<T> {
    let value = match cell.value {
        Value::Date(..) | Value::Time(..) => cell.value.clone(),
        _ => parse(&cell.text()?)?,
    };
    T::from_value_opt(value).ok()
}

/// `2024-02-29`, `2024-02-29 13:05:09.12` or `-838:59:59.12`.
fn parse(text: &str) -> Option<Value> {
    let (date, time) = text.split_once(' ').unwrap_or((text, "00:00:00"));
    if let Some([year @ ..=9999, month @ ..=12, day @ ..=31]) = three_numbers(date, '-') {
        let ([hour @ ..24, minute, second], micros) = clock(time)? else { return None };
        return Some(Value::Date(year, month as u8, day as u8, hour as u8, minute as u8, second as u8, micros));
    }
    let ([hours, minutes, seconds], micros) = clock(text.strip_prefix('-').unwrap_or(text))?;
    let (days, hours) = ((hours / 24).into(), (hours % 24) as u8);
    Some(Value::Time(text.starts_with('-'), days, hours, minutes as u8, seconds as u8, micros))
}

fn clock(text: &str) -> Option<([u16; 3], u32)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let micros = fraction.parse::<u32>().ok()? * 10_u32.pow(6_u32.checked_sub(fraction.len().try_into().ok()?)?);
    three_numbers(whole, ':').filter(|parts| matches!(parts, [_, ..60, ..60])).map(|parts| (parts, micros))
}

fn three_numbers(text: &str, separator: char) -> Option<[u16; 3]> {
    let mut parts = text.splitn(3, separator).map(|part| part.parse().ok());
    Some([parts.next()??, parts.next()??, parts.next()??])
}
