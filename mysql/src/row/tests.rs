use mysql_common::{
    Value,
    constants::{ColumnFlags, ColumnType, ColumnType::*},
    packets::Column,
    row::new_row,
};

use super::{FromRow, Row, float::Digits, json_encode};

fn column(name: &str, kind: ColumnType, decimals: u8) -> Column {
    Column::new(kind).with_name(name.as_bytes()).with_decimals(decimals)
}

fn row(cells: impl IntoIterator<Item = (Column, Value)>) -> Row {
    let (columns, values): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
    Row::new(new_row(values, columns.into()))
}

fn text_row(cells: &[(&str, Option<&str>)]) -> Row {
    row(cells.iter().map(|&(name, text)| (column(name, MYSQL_TYPE_VAR_STRING, 0), text.into())))
}

#[test]
fn both_protocols_give_pdos_types_and_the_servers_text() {
    let of = |kind, decimals| column("a", kind, decimals);
    let padded = |kind, width| of(kind, 0).with_flags(ColumnFlags::ZEROFILL_FLAG).with_column_length(width);
    // With no JSON given, the value is a string in both modes.
    for (column, binary, text, json) in [
        (of(MYSQL_TYPE_LONG, 0), Value::Int(-16), "-16", Some("-16")),
        (of(MYSQL_TYPE_LONGLONG, 0), Value::UInt(u64::MAX), "18446744073709551615", None),
        (padded(MYSQL_TYPE_LONG, 5), Value::Int(42), "00042", None),
        (padded(MYSQL_TYPE_YEAR, 4), Value::Int(0), "0000", None),
        (of(MYSQL_TYPE_FLOAT, 31), Value::Float(1_234_565.0), "1234560", Some("1234560")),
        (of(MYSQL_TYPE_FLOAT, 31), Value::Float(1e20), "1e20", Some("1.0e+20")),
        (of(MYSQL_TYPE_FLOAT, 2), Value::Float(3.6), "3.60", Some("3.6")),
        (of(MYSQL_TYPE_DOUBLE, 7), Value::Double(3.6 / 7.0), "0.5142857", Some("0.5142857")),
        (of(MYSQL_TYPE_DOUBLE, 31), Value::Double(1e-15), "0.000000000000001", Some("1.0e-15")),
        (of(MYSQL_TYPE_DATE, 0), Value::Date(0, 0, 0, 0, 0, 0, 0), "0000-00-00", None),
        (of(MYSQL_TYPE_DATETIME, 3), Value::Date(2024, 2, 29, 1, 5, 9, 20_000), "2024-02-29 01:05:09.020", None),
        (of(MYSQL_TYPE_TIME, 0), Value::Time(true, 34, 22, 59, 59, 0), "-838:59:59", None),
    ] {
        for value in [binary, text.into()] {
            let row = row([(column.clone(), value)]);
            let string = format!("{text:?}");
            assert_eq!(json_encode(&row).unwrap(), format!(r#"{{"a":{}}}"#, json.unwrap_or(&string)));
            assert_eq!(row.get::<String>(0).unwrap(), text);
            assert_eq!(String::from_row(row.clone()).unwrap(), text);
            assert_eq!(json_encode(&row.stringified()).unwrap(), format!(r#"{{"a":{string}}}"#));
        }
    }
}

#[test]
fn a_repeated_name_keeps_its_first_place_and_last_value() {
    let row = text_row(&[("id", Some("1")), ("b", None), ("id", Some("2"))]);
    assert_eq!(json_encode(&row).unwrap(), r#"{"id":"2","b":null}"#);
    assert_eq!((row.get("id"), row.get(0)), (Ok(2), Ok(1)));
}

#[test]
fn errors_name_the_column_and_type_but_not_the_value() {
    let mut row = text_row(&[("id", Some("1")), ("name", Some("secret")), ("age", None)]);
    let binary = self::row([(column("photo", MYSQL_TYPE_BLOB, 0), Value::from(b"secret\xff"))]);
    for (error, expected) in [
        (row.get::<u8>("name").unwrap_err(), "column `name` does not fit `u8`"),
        (row.take::<Option<u8>>(1).unwrap_err(), "column `name` does not fit `Option<u8>`"),
        (row.get::<String>("age").unwrap_err(), "column `age` is NULL, which does not fit `String`"),
        (row.get::<u8>("nme").unwrap_err(), "no column `nme`; the row has `id`, `name`, `age`"),
        (row.get::<u8>(3).unwrap_err(), "no column at position 3"),
        (<(u8, u8, Option<u8>)>::from_row(row.clone()).unwrap_err(), "`name` does not fit `u8`"),
        (<(u8, String)>::from_row(row.clone()).unwrap_err(), "`id`, `name`, `age` does not fit `(u8, String)`"),
        (json_encode(&[binary]).unwrap_err(), "column `photo` holds bytes that are not UTF-8"),
    ] {
        let error = error.to_string();
        assert!(error.contains(expected) && !error.contains("secret"), "{error}");
    }
    assert_eq!(row.take::<String>("name").unwrap(), "secret");
    assert!(row.get::<String>("name").unwrap_err().to_string().contains("already taken"));
}

/// The expected text is the output of PHP 8.2.37.
#[test]
fn floats_and_strings_have_phps_bytes() {
    let floats = [1e15, 1e16, 1e17, 1.2345678901234568e17, 0.0001, 0.00001, -0.0, 1.5e300, 2.0];
    let expected = "[1000000000000000,10000000000000000,1.0e+17,1.2345678901234568e+17,0.0001,1.0e-5,-0,1.5e+300,2]";
    assert_eq!(json_encode(&floats).unwrap(), expected);
    assert_eq!(json_encode(&0.1_f32).unwrap(), "0.1");
    assert_eq!(json_encode("a/é😀\"\n\u{1}\u{7f}").unwrap(), "\"a\\/\\u00e9\\ud83d\\ude00\\\"\\n\\u0001\u{7f}\"");
}

#[test]
fn any_float_or_string_reads_back_the_same() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..5000 {
        let scaled = random.f64() * 10_f64.powi(random.i32(-20..20));
        for number in [f64::from_bits(random.u64(..)), scaled, scaled.round()].into_iter().filter(|n| n.is_finite()) {
            let digits = Digits::of(number);
            assert_eq!(json_encode(&number).unwrap(), digits.php());
            assert_eq!((digits.php().parse(), digits.server().parse()), (Ok(number), Ok(number)));
        }
        let text: String = (0..8).map(|_| if random.bool() { random.char(..) } else { random.char(..'z') }).collect();
        let json = json_encode(&text).unwrap();
        assert!(json.is_ascii());
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
