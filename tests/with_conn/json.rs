//! Rows reach JSON with the bytes that PHP gives. `php/record.php` wrote the expected files.

use may_swoole::pool::{Conn, FromRow, Row, Stringified, Value, json_encode};
use serde::Serialize;

use crate::fixture::Database;

fn connect() -> Conn {
    Database::new().pool(1).acquire().unwrap()
}

/// The JSON of a query's rows, which must be the same through both protocols.
#[track_caller]
fn json<T: FromRow + Serialize>(conn: &Conn, sql: &str) -> String {
    let (text, binary) = (conn.query::<T>(sql).unwrap(), conn.exec::<T>(sql, ()).unwrap());
    for (text, binary) in text.iter().zip(&binary) {
        assert_eq!(json_encode(text), json_encode(binary), "the protocols differ");
    }
    assert_eq!(text.len(), binary.len());
    json_encode(&binary).unwrap()
}

#[test]
fn every_column_type_has_phps_bytes_in_both_modes() {
    let conn = connect();
    for (table, script, typed, strings) in [
        (
            "kinds",
            include_str!("php/kinds.sql"),
            include_str!("php/kinds.json"),
            include_str!("php/kinds.strings.json"),
        ),
        (
            "edges",
            include_str!("php/edges.sql"),
            include_str!("php/edges.json"),
            include_str!("php/edges.strings.json"),
        ),
    ] {
        script.split_terminator(";\n").for_each(|sql| conn.query_drop(sql).unwrap());
        let sql = format!("SELECT * FROM {table} ORDER BY id");
        assert_eq!(json::<Row>(&conn, &sql), typed.trim_end());
        assert_eq!(json::<Stringified>(&conn, &sql), strings.trim_end());
    }
}

#[test]
fn the_mode_and_not_the_protocol_decides_whether_a_number_is_quoted() {
    let conn = connect();
    assert_eq!(json::<Row>(&conn, "SELECT 16 AS id"), r#"[{"id":16}]"#);
    assert_eq!(json::<Stringified>(&conn, "SELECT 16 AS id"), r#"[{"id":"16"}]"#);
}

#[test]
fn random_numbers_and_times_are_the_same_through_both_protocols() {
    let conn = connect();
    conn.query_drop(
        "CREATE TABLE numbers (id INT PRIMARY KEY, d DOUBLE, f FLOAT, fixed_d DOUBLE(40, 9), fixed_f FLOAT(30, 4), \
        big BIGINT UNSIGNED ZEROFILL, moment DATETIME(4), span TIME(1))",
    )
    .unwrap();
    let mut random = fastrand::Rng::with_seed(6);
    let rows: Vec<_> = (0..2000)
        .map(|id| {
            let digits = random.usize(..17);
            let number = format!("{:.digits$}e{}", random.f64() * 20.0 - 10.0, random.i32(-22..22));
            let (big, seconds) = (random.u64(..) >> random.u32(..64), random.f64() * 3e6);
            let span = seconds * 2.0 - 3e6;
            format!(
                "({id}, {number}, {number}, {number}, {number}, {big}, FROM_UNIXTIME({seconds}), SEC_TO_TIME({span}))"
            )
        })
        .collect();
    conn.query_drop(format!("INSERT INTO numbers VALUES {}", rows.join(","))).unwrap();
    let sql = "SELECT *, fixed_d / 7, f * 3, ROUND(d, 2), DATE(moment) FROM numbers ORDER BY id";
    assert_eq!(json::<Row>(&conn, sql).matches("\"id\"").count(), rows.len());
    assert_eq!(json::<Stringified>(&conn, sql).matches("\"id\"").count(), rows.len());
}

#[test]
fn bound_numbers_stay_numbers_and_false_is_zero() {
    let conn = connect();
    for (value, expected) in [(Value::from(123), "123"), (3.25.into(), "3.25"), (true.into(), "1"), (false.into(), "0")]
    {
        let row: Row = conn.exec_first("SELECT ? AS v, JSON_ARRAY(?) AS j", (&value, &value)).unwrap().unwrap();
        assert_eq!(json_encode(&row).unwrap(), format!(r#"{{"v":{expected},"j":"[{expected}]"}}"#));
    }
}

#[test]
fn a_parameter_keeps_its_type_whatever_an_earlier_borrower_bound() {
    let pool = Database::new().pool(1);
    let values = [(Value::NULL, "null"), (1.into(), "1"), ("a".into(), r#""a""#), (2.5.into(), "2.5"), (3.into(), "3")];
    for (value, expected) in values.iter().cycle().take(15) {
        let row: Option<Row> = pool.with_conn(|conn| conn.exec_first("SELECT ? AS v", (value,))).unwrap();
        assert_eq!(json_encode(&row).unwrap(), format!(r#"{{"v":{expected}}}"#));
    }
}

#[test]
fn serde_sees_an_ordered_object_with_the_last_of_a_repeated_name() {
    let row: Row = connect().query_first("SELECT 1 AS z, 'a/é' AS a, 2 AS z").unwrap().unwrap();
    assert_eq!(serde_json::to_string(&row).unwrap(), r#"{"z":2,"a":"a/é"}"#);
}

#[test]
fn bytes_that_are_not_utf8_name_their_column() {
    let row: Row = connect().query_first("SELECT 1 AS id, x'ff00' AS photo").unwrap().unwrap();
    assert!(json_encode(&row).unwrap_err().to_string().contains("`photo`"));
    assert_eq!(row.get::<Vec<u8>>("photo").unwrap(), [0xff, 0]);
}
