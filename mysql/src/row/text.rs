//! Writes a value of the binary protocol as the server would have written it in the text protocol.

use core::fmt::NumBuffer;

use mysql_common::{
    Value,
    constants::{ColumnFlags, ColumnType},
    packets::Column,
};

use super::float::Digits;

/// A column's `decimals` from here up means that it has no fixed number of them.
const FREE_DECIMALS: u8 = 31;
/// The widest that a `ZEROFILL` column can be.
const MAX_DISPLAY_WIDTH: u32 = 255;

/// Replaces the contents of `out`. Leaves it empty for `NULL` and for bytes.
pub(super) fn write(column: &Column, value: &Value, out: &mut Vec<u8>) {
    out.clear();
    match *value {
        Value::NULL | Value::Bytes(_) => return,
        Value::Int(number) => out.extend(number.format_into(&mut NumBuffer::new()).as_bytes()),
        Value::UInt(number) => out.extend(number.format_into(&mut NumBuffer::new()).as_bytes()),
        Value::Float(number) => out.extend(float(column, shown_float(column, number)).as_bytes()),
        Value::Double(number) => out.extend(float(column, number).as_bytes()),
        Value::Date(year, month, day, hour, minute, second, micros) => {
            out.reserve("0000-00-00 00:00:00.000000".len());
            padded(year.into(), 4, out);
            part(b'-', month, out);
            part(b'-', day, out);
            if !matches!(column.column_type(), ColumnType::MYSQL_TYPE_DATE | ColumnType::MYSQL_TYPE_NEWDATE) {
                part(b' ', hour, out);
                after_hours(column, minute, second, micros, out);
            }
            return;
        }
        Value::Time(is_negative, days, hours, minutes, seconds, micros) => {
            out.extend(is_negative.then_some(b'-'));
            padded(u64::from(days) * 24 + u64::from(hours), 2, out);
            return after_hours(column, minutes, seconds, micros, out);
        }
    }
    if column.flags().contains(ColumnFlags::ZEROFILL_FLAG) {
        let zeros = (column.column_length().min(MAX_DISPLAY_WIDTH) as usize).saturating_sub(out.len());
        out.splice(..0, std::iter::repeat_n(b'0', zeros));
    }
}

/// The number that the server's text for a `FLOAT` stands for.
pub(super) fn shown_float(column: &Column, number: f32) -> f64 {
    if column.decimals() < FREE_DECIMALS {
        return shown_double(column, number.into());
    }
    // The server shows six significant digits.
    format!("{number:.5e}").parse().unwrap_or(number.into())
}

/// The number that the server's text for a `DOUBLE` stands for.
pub(super) fn shown_double(column: &Column, number: f64) -> f64 {
    if column.decimals() < FREE_DECIMALS { float(column, number).parse().unwrap_or(number) } else { number }
}

fn float(column: &Column, number: f64) -> String {
    let digits = Digits::of(number);
    if column.decimals() >= FREE_DECIMALS {
        return digits.server();
    }
    let decimals = usize::from(column.decimals());
    let shortest = digits.positional();
    match shortest.split_once('.').unwrap_or((&shortest, "")) {
        (whole, fraction) if decimals > 0 && fraction.len() <= decimals => format!("{whole}.{fraction:0<decimals$}"),
        (_, "") => shortest,
        _ => format!("{number:.decimals$}"),
    }
}

fn after_hours(column: &Column, minutes: u8, seconds: u8, micros: u32, out: &mut Vec<u8>) {
    part(b':', minutes, out);
    part(b':', seconds, out);
    let decimals = match column.decimals() {
        fixed @ 0..=6 => usize::from(fixed),
        _ if micros == 0 => 0,
        _ => 6,
    };
    if decimals > 0 {
        out.push(b'.');
        let end = out.len() + decimals;
        padded(micros.into(), 6, out);
        out.truncate(end);
    }
}

fn part(separator: u8, number: u8, out: &mut Vec<u8>) {
    out.extend([separator, b'0' + number / 10, b'0' + number % 10]);
}

fn padded(number: u64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = NumBuffer::new();
    let digits = number.format_into(&mut buffer);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend(digits.as_bytes());
}
