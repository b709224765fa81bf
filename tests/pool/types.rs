//! Values of every column type, against the `mysql` crate.

use may_swoole::pool::{Row, Value};
use mysql::prelude::Queryable;

use crate::support::*;

/// A column type, and values for it as SQL.
pub const KINDS: &[(&str, &[&str])] = &[
    ("TINYINT", &["-128", "127", "2"]),
    ("TINYINT UNSIGNED", &["255"]),
    ("SMALLINT", &["-32768"]),
    ("SMALLINT UNSIGNED", &["65535"]),
    ("MEDIUMINT", &["-8388608"]),
    ("MEDIUMINT UNSIGNED", &["16777215"]),
    ("INT", &["-2147483648", "0"]),
    ("INT(5) UNSIGNED ZEROFILL", &["42", "4294967295"]),
    ("BIGINT", &["-9223372036854775808"]),
    ("BIGINT UNSIGNED", &["18446744073709551615", "7"]),
    ("DECIMAL(30,10)", &["-12345678901234567890.0123456789"]),
    ("FLOAT", &["0.1", "1e20", "19.99", "1234567"]),
    ("DOUBLE", &["0.30000000000000004", "-1e308"]),
    ("DOUBLE(9,2)", &["3.6", "4"]),
    ("BIT(12)", &["b'101000000001'"]),
    ("YEAR", &["2024", "0"]),
    ("DATE", &["'2024-02-29'", "'0000-00-00'"]),
    ("DATETIME(6)", &["'9999-12-31 23:59:59.999999'", "'2024-02-29'"]),
    ("TIMESTAMP(3) NULL", &["'2024-02-29 13:05:09.120'"]),
    ("TIME(6)", &["'-838:59:59'", "'00:00:00.000001'", "'00:00:00'"]),
    ("CHAR(5)", &["'a'", "''"]),
    ("VARCHAR(300)", &["'山田 😀'", "REPEAT('x', 251)"]),
    ("BINARY(3)", &["x'00ff'"]),
    ("VARBINARY(9)", &["x'fbfeff00'"]),
    ("TINYTEXT", &["'t'"]),
    ("MEDIUMTEXT", &["REPEAT('y', 70000)"]),
    ("BLOB", &["x'ff'"]),
    ("LONGBLOB", &["x'fe'"]),
    ("ENUM('s','m')", &["'m'"]),
    ("SET('a','b')", &["'a,b'", "''"]),
    ("JSON", &[r#"'{"k": [1, null]}'"#]),
    ("GEOMETRY", &["ST_GeomFromText('POINT(1 2)')"]),
];

/// Makes the table `kinds`, with a column for each of [`KINDS`].
pub fn create_kinds(db: &Db) {
    let mut oracle = db.admin();
    let columns: Vec<_> = KINDS.iter().enumerate().map(|(place, (kind, _))| format!("c{place} {kind}")).collect();
    oracle.query_drop(format!("SET sql_mode = ''; CREATE TABLE kinds ({})", columns.join(","))).unwrap();
    for row in 0..4 {
        let values: Vec<_> = KINDS.iter().map(|(_, values)| *values.get(row).unwrap_or(&"NULL")).collect();
        oracle.query_drop(format!("INSERT INTO kinds VALUES ({})", values.join(","))).unwrap();
    }
}

#[test]
fn values_equal_those_of_the_mysql_crate_through_both_protocols() {
    let db = Db::new();
    let mut oracle = db.admin();
    create_kinds(&db);
    let theirs = |rows: Vec<mysql::Row>| rows.into_iter().map(values_of).collect::<Vec<_>>();
    let ours = |rows: Vec<Row>| -> Vec<Vec<Value>> {
        rows.iter().map(|row| (0..KINDS.len()).map(|place| row.get(place).unwrap()).collect()).collect()
    };
    let conn = db.builder().init("SET sql_mode = ''").build().unwrap().acquire().unwrap();
    let sql = "SELECT * FROM kinds";
    let binary = theirs(oracle.exec(sql, ()).unwrap());
    assert_eq!(binary.len(), 4);
    for _ in 0..2 {
        assert_eq!(ours(conn.query(sql).unwrap()), theirs(oracle.query(sql).unwrap()));
        assert_eq!(ours(conn.exec(sql, ()).unwrap()), binary);
    }

    conn.query_drop("DELETE FROM kinds").unwrap();
    conn.exec_batch(format!("INSERT INTO kinds VALUES ({})", ["?"; KINDS.len()].join(",")), binary.clone()).unwrap();
    assert_eq!(theirs(oracle.exec(sql, ()).unwrap()), binary, "values survive as parameters");
}

#[cfg(all(feature = "chrono", feature = "time", feature = "rust_decimal"))]
#[test]
fn dates_and_decimals_convert_with_their_features() {
    let db = Db::new();
    let conn = db.pool(1).acquire().unwrap();
    let day = chrono::NaiveDate::from_ymd_opt(2024, 2, 29).unwrap();
    let same_day = time::Date::from_calendar_date(2024, time::Month::February, 29).unwrap();
    let price = rust_decimal::Decimal::new(360, 2);
    let sql = "SELECT CAST(? AS DATE), CAST(? AS DATE), CAST(? AS DECIMAL(6,2))";
    assert_eq!(conn.exec_first(sql, (day, same_day, price)).unwrap(), Some((same_day, day, price)));
}

#[test]
fn a_bit_column_is_a_number_unless_its_bytes_are_asked_for() {
    let db = Db::new();
    db.run("CREATE TABLE b (flag BIT(1), mask BIT(16)); INSERT INTO b VALUES (1, 0x3131)");
    let conn = db.pool(1).acquire().unwrap();
    assert_eq!(conn.exec_first("SELECT * FROM b", ()).unwrap(), Some((true, 0x3131u16)));
    assert_eq!(value::<Vec<u8>>(&conn, "SELECT mask FROM b"), b"11");
    assert!(conn.query::<u8>("SELECT mask FROM b").is_err());
    let mut row: Row = value(&conn, "SELECT * FROM b");
    assert!(row.get::<bool>("flag").unwrap() && row.get::<u8>("mask").is_err());
    assert_eq!((row.get::<Vec<u8>>("mask").unwrap(), row.take::<u32>("mask").unwrap()), (b"11".to_vec(), 0x3131));
}
