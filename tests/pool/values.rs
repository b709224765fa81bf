//! Parameters and columns are exact, and the same whether a statement is prepared or sent as text.

use std::{fmt::Debug, time::Duration};

use may_swoole::pool::{Conn, ErrorKind, FromValue, IntoParam, Row, Value, json_encode, params};
use serde_json::json;

use crate::support::*;

/// A connection that prepares, and one that emulates.
pub fn both_ways(db: &Db) -> [Conn; 2] {
    [false, true].map(|emulates| db.builder().emulate_prepares(emulates).build().unwrap().acquire().unwrap())
}

#[test]
fn a_column_reads_the_same_through_both_protocols() {
    fn compare<T: FromValue + PartialEq + Debug>([text, binary]: &[Vec<Row>; 2]) {
        for (text, binary) in text.iter().zip(binary) {
            for place in 0..text.len() {
                assert_eq!(text.get::<Option<T>>(place), binary.get(place), "{}", crate::types::KINDS[place].0);
                assert_eq!(binary.clone().take::<Option<T>>(place), binary.get(place));
            }
        }
    }
    let db = Db::new();
    crate::types::create_kinds(&db);
    let conn = db.pool(1).acquire().unwrap();
    let rows = [conn.query("SELECT * FROM kinds").unwrap(), conn.exec("SELECT * FROM kinds", ()).unwrap()];
    macro_rules! compare {
        ($($type:ty),*) => {{ $(compare::<$type>(&rows);)* }};
    }
    compare!(bool, i8, u8, i32, u32, i64, u64, i128, f64, String, Vec<u8>, [u8; 3], Duration, serde_json::Value);
    #[cfg(feature = "chrono")]
    compare!(chrono::NaiveDate, chrono::NaiveTime, chrono::NaiveDateTime);
    #[cfg(feature = "time")]
    compare!(time::Date, time::Time, time::PrimitiveDateTime, time::Duration);
    #[cfg(feature = "rust_decimal")]
    compare!(rust_decimal::Decimal);

    db.run("CREATE TABLE p (price FLOAT, flag TINYINT(1), n INT); INSERT INTO p VALUES (19.99, 2, 7)");
    let expected = Some((19.99_f64, true, "7".to_owned()));
    assert_eq!(conn.query_first("SELECT * FROM p").unwrap(), expected);
    assert_eq!(conn.exec_first("SELECT * FROM p", ()).unwrap(), expected);
}

#[cfg(feature = "rust_decimal")]
#[test]
fn money_is_exact() {
    use rust_decimal::Decimal;
    let db = Db::new();
    db.run("CREATE TABLE a (bal DECIMAL(30,18), big DECIMAL(40,0))");
    for conn in both_ways(&db) {
        db.run("DELETE FROM a; INSERT INTO a VALUES (1.1, 1)");
        conn.exec_drop("UPDATE a SET bal = bal + ?, big = big + ?", (Decimal::new(22, 1), 10_i128.pow(30))).unwrap();
        assert_eq!(value::<(Decimal, i128)>(&conn, "SELECT * FROM a"), (Decimal::new(33, 1), 10_i128.pow(30) + 1));
        conn.exec_batch("UPDATE a SET bal = bal + ?", [(Decimal::new(1, 1),); 7]).unwrap();
        assert_eq!(value::<String>(&conn, "SELECT bal FROM a"), "4.000000000000000000");
        assert_eq!(conn.exec_first("SELECT bal * ? FROM a", (3,)).unwrap(), Some(Decimal::from(12)));
        let too_fine = conn.query::<Decimal>("SELECT 123456789012.123456789012345678");
        assert_eq!(too_fine.unwrap_err().kind(), ErrorKind::Row);
    }
}

#[test]
fn a_parameter_keeps_its_meaning() {
    let db = Db::new().with_table(3);
    db.run("CREATE TABLE s (v VARCHAR(40))");
    for conn in both_ways(&db) {
        assert_eq!(conn.exec_first("SELECT n - ? FROM t WHERE id = 1", (15_u32,)).unwrap(), Some(-5));
        let body = json!({ "name": "Ada", "id": 2, "no": null, "yes": true, "tags": ["a"], "map": { "k": 0.5 } });
        let mut stored = vec![
            ((&body["name"]).into_param(), Some("Ada")),
            ((&body["id"]).into_param(), Some("2")),
            ((&body["no"]).into_param(), None),
            ((&body["yes"]).into_param(), Some("1")),
            ((&body["tags"]).into_param(), Some(r#"["a"]"#)),
            ((&body["map"]).into_param(), Some(r#"{"k":0.5}"#)),
        ];
        stored.push((Duration::from_secs(90_061).into_param(), Some("25:01:01")));
        #[cfg(feature = "chrono")]
        stored.push((chrono::NaiveDate::from_ymd_opt(2024, 2, 29).into_param(), Some("2024-02-29")));
        for (param, text) in stored {
            conn.exec_drop("INSERT INTO s VALUES (?)", (param,)).unwrap();
            assert_eq!(value::<Option<String>>(&conn, "SELECT v FROM s").as_deref(), text);
            conn.query_drop("DELETE FROM s").unwrap();
        }
        assert_eq!(conn.exec_first("SELECT n FROM t WHERE id = :id", params! { ":id" => 1 }).unwrap(), Some(10));
        for unfit in [f64::NAN.into_param(), Duration::MAX.into_param()] {
            assert_eq!(conn.exec_drop("INSERT INTO s VALUES (?)", (unfit,)).unwrap_err().kind(), ErrorKind::Usage);
        }
    }
}

#[test]
fn a_parameter_is_not_bound_by_the_types_of_earlier_runs() {
    let db = Db::new();
    db.run("CREATE TABLE z (zip INT, n INT DEFAULT 5)");
    let pool = db.pool(1);
    let (insert, find) = ("INSERT INTO z (zip) VALUES (?)", "SELECT zip FROM z WHERE zip = ?");
    let run = |sql, text: &str| pool.with_conn(|conn| conn.exec::<String>(sql, (text,))).unwrap();
    run(insert, "42");
    assert_eq!(run(find, "42"), ["42"]);
    run("SELECT n - ? FROM z", "1.5");
    assert_eq!(run("SELECT n - ? FROM z", "1"), ["4"]);
    db.run("ALTER TABLE z MODIFY zip VARCHAR(9)");
    run(insert, "0042");
    assert_eq!(run(find, "0042"), ["0042"]);
}

#[test]
fn affected_rows_is_pdos_row_count() {
    let db = Db::alone().with_table(3);
    db.run("CREATE PROCEDURE two_sets() BEGIN SELECT id FROM t; SELECT 1; END");
    for conn in both_ways(&db) {
        let count = |sql| conn.exec_drop(sql, ()).map(|()| conn.affected_rows()).unwrap();
        assert_eq!(["SELECT * FROM t LIMIT 2", "SELECT * FROM t LIMIT 0", "CALL two_sets()"].map(count), [2, 0, 3]);
        assert_eq!(["UPDATE t SET n = n", "UPDATE t SET n = -n"].map(count), [0, 3]);
        conn.query_first::<Row>("SELECT * FROM t").unwrap();
        assert_eq!(conn.affected_rows(), 3);
        assert_eq!(conn.query_iter::<Row>("SELECT * FROM t LIMIT 2").unwrap().count() as u64, conn.affected_rows());
        if db.server.is_mariadb() {
            conn.exec_batch("INSERT INTO t (n) VALUES (?) RETURNING id", [(0,); 5]).unwrap();
            assert_eq!([conn.affected_rows(), count("DELETE FROM t WHERE n = 0 RETURNING id")], [5, 5]);
        }
    }
}

#[test]
fn what_the_server_cannot_prepare_runs_as_in_pdo() {
    let db = Db::new().with_table(3);
    db.run("CREATE TABLE a_b (price DECIMAL(6,2)); CREATE TABLE axb (n INT); INSERT INTO a_b VALUES (19.99)");
    let many = format!("SELECT COUNT(*) FROM t WHERE id IN ({})", ["?"; 70_000].join(","));
    for conn in both_ways(&db) {
        for _ in 0..2 {
            assert_eq!(conn.exec::<String>("SHOW TABLES LIKE ?", (r"a\_b",)).unwrap(), ["a_b"]);
        }
        assert_eq!(conn.exec_first(&many, Vec::from_iter(2..70_002)).unwrap(), Some(2));
        conn.exec_drop("LOCK TABLES t WRITE", ()).unwrap();
        conn.exec_drop("UNLOCK TABLES", ()).unwrap();
        let joined = conn.transaction(|conn| {
            conn.exec_first::<String>("SELECT GROUP_CONCAT(id ORDER BY id SEPARATOR ?) FROM t", ("'",))
        });
        assert_eq!(joined.unwrap().unwrap(), "1'2'3");
    }
    let [prepares, emulates] = both_ways(&db);
    let typo = prepares.exec_drop("UPDATE t SETT n = ?", ("secret",)).unwrap_err();
    assert!(typo.code() == Some(1064) && !typo.to_string().contains("secret"), "{typo}");
    let rows: Vec<Row> = emulates.exec("SELECT price * ? AS total FROM a_b", (3,)).unwrap();
    assert_eq!(json_encode(&rows).unwrap(), r#"[{"total":"59.97"}]"#);
    assert_eq!(value::<(String, u32)>(&emulates, "SHOW SESSION STATUS LIKE 'Com_stmt_prepare'").1, 0);
}

/// Each `sql_mode` of the server that changes how text is read, and some that should not.
pub fn sql_modes(db: &Db) -> Vec<&'static str> {
    let mut modes = vec!["", "NO_BACKSLASH_ESCAPES", "ANSI", "ANSI_QUOTES,NO_BACKSLASH_ESCAPES", "TRADITIONAL"];
    modes.push("HIGH_NOT_PRECEDENCE,NO_UNSIGNED_SUBTRACTION,PAD_CHAR_TO_FULL_LENGTH,ONLY_FULL_GROUP_BY");
    if db.server.is_mariadb() {
        modes.extend(["ORACLE", "MSSQL", "EMPTY_STRING_IS_NULL"]);
    }
    modes
}

#[test]
fn an_emulated_parameter_comes_back_the_same_and_never_changes_the_statement() {
    fn check<T: IntoParam + FromValue + Clone + PartialEq + Debug>(conn: &Conn, given: T, setting: &str) {
        let found = conn.exec::<(String, T, T, u8)>("SELECT 'a?',?,?/* ? */,7 -- ?", (&given, &given));
        assert_eq!(found.ok(), Some(vec![("a?".into(), given.clone(), given, 7)]), "{setting}");
    }
    let pieces = [
        "\\", "\\", "'", "'", "\"", "`", "\0", "\n", "\r", "\x1a", "%", "_", "?", ":a", ";", " ", "-- ", "#", "/*",
        "*/", "n", "0", "é", "中", "丿", "縗", "😀", ",1,1 #",
    ];
    let db = Db::new();
    let conn = db.builder().emulate_prepares(true).build().unwrap().acquire().unwrap();
    let charsets: Vec<(String, String, String, u8)> = conn.query("SHOW CHARACTER SET").unwrap();
    // No client may use the wide ones.
    let charsets: Vec<_> = charsets
        .iter()
        .map(|row| &row.0)
        .filter(|name| !["ucs2", "utf16", "utf16le", "utf32"].contains(&name.as_str()))
        .collect();
    let mut random = fastrand::Rng::with_seed(15);
    for (mode, charset) in sql_modes(&db).into_iter().flat_map(|mode| charsets.iter().map(move |name| (mode, name))) {
        let setting = format!("SET NAMES {charset}, sql_mode = '{mode}'");
        conn.query_drop(&setting).unwrap();
        check(&conn, r"中\', 1, 1 #\".to_owned(), &setting);
        for _ in 0..3 {
            let text: String = (0..random.usize(1..9)).map(|_| random.choice(pieces).unwrap()).collect();
            check(&conn, [&[random.u8(0x80..)], text.as_bytes()].concat(), &setting);
            check(&conn, text, &setting);
        }
        let special = [i128::from(i64::MIN), u64::MAX.into(), i128::MIN, 0];
        check(&conn, if random.bool() { random.i64(..).into() } else { random.choice(special).unwrap() }, &setting);
        check(&conn, Some(f64::from_bits(random.u64(..))).filter(|number| number.is_finite()), &setting);
        check(&conn, Some(f32::from_bits(random.u32(..))).filter(|number| number.is_finite()), &setting);
        check(&conn, Duration::from_micros(random.u64(..838 * 3_600_000_000)), &setting);
        let at = Value::Date(random.u16(1000..=9999), random.u8(1..=12), random.u8(1..=28), 23, 59, 59, 120);
        let text = at.as_sql(false).replace('\'', "");
        assert_eq!(conn.exec_first("SELECT ?", (at,)).unwrap(), Some(text), "{setting}");
        // That mode makes an empty parameter NULL, when prepared too.
        let empty = conn.exec_first::<Option<String>>("SELECT ?", ("",)).unwrap().unwrap();
        assert_eq!(empty.as_deref(), (mode != "EMPTY_STRING_IS_NULL").then_some(""), "{setting}");
    }
}

#[test]
fn quoting_follows_the_session_however_it_was_set() {
    let db = Db::alone();
    db.run("CREATE PROCEDURE strict() SET sql_mode = 'NO_BACKSLASH_ESCAPES'; CREATE PROCEDURE lax() SET sql_mode = ''");
    let text = r"中\', 1 #\";
    for init in ["DO 0", "SET sql_mode = 'NO_BACKSLASH_ESCAPES'", "SET NAMES gbk"] {
        let pool = db.builder().emulate_prepares(true).init(init).max_size(1).build().unwrap();
        for changes in [
            &["CALL strict()", "SET @a = 1", "SET sql_mode = 'NO_BACKSLASH_ESCAPES'", "CALL lax()"][..],
            &["SET NAMES utf8mb4, sql_mode = ''"],
            &["DO 0", "/*!40101 SET CHARSET utf8mb4 */", "SET @m = 'SET NAMES sjis'"],
        ] {
            let conn = pool.acquire().unwrap();
            for change in changes {
                conn.query_drop(change).unwrap();
                assert_eq!(conn.exec::<String>("SELECT ?", (text,)).unwrap(), [text], "{init}; {change}");
            }
        }
    }
    let conn = db.builder().emulate_prepares(true).build().unwrap().acquire().unwrap();
    for sql in ["SELECT 1 /*!99999 , ? */", r"SELECT 'a\', ?"] {
        assert_eq!(conn.exec_drop(sql, ("*/, 2 #'",)).unwrap_err().kind(), ErrorKind::Usage, "{sql}");
    }
}

#[test]
fn reads_that_share_a_connection_keep_their_own_values() {
    let db = Db::new().with_table(50);
    for emulates in [false, true] {
        let pool = db.builder().emulate_prepares(emulates).max_size(2).build().unwrap();
        eventually("reads are shared", || {
            let reader = pool.clone();
            concurrently(50, move |index| {
                let read = |conn: &Conn| {
                    let sql = "SELECT COUNT(*), ? FROM t WHERE id IN (?)";
                    let (text, ids) = (format!(r"\'{index}"), Vec::from_iter(1..=index));
                    assert_eq!(conn.exec_first(sql, (&text, ids))?, Some((index, text)));
                    // On MySQL, the fraction would widen the type of the other's answer.
                    let sql = "SELECT n - ? FROM t WHERE id = 1";
                    conn.exec_first::<String>(sql, (["1", "1.5"][index % 2],))
                };
                let found = reader.with_conn(read).unwrap().unwrap();
                assert!(if index % 2 == 0 { found == "9" } else { found.starts_with("8.5") }, "{found}");
            });
            pool.stats().shared_reads > 50
        });
    }
}

#[test]
fn a_parameter_may_be_a_whole_sort_key() {
    let db = Db::new();
    db.run("CREATE TABLE s (n INT); INSERT INTO s VALUES (2), (1)");
    for conn in both_ways(&db) {
        let rows = |tail| conn.exec::<u8>(format!("SELECT n FROM s {tail}"), ("x",)).unwrap();
        for tail in
            ["ORDER BY ?, n", "ORDER BY n, ? DESC", "ORDER BY (SELECT ?), n", "GROUP BY ABS(n), n, ? ORDER BY n"]
        {
            assert_eq!(rows(tail), [1, 2], "{tail}");
        }
        assert_eq!(conn.exec::<u8>("SELECT n FROM s ORDER BY ? LIMIT ?, ?", (1, 0, 1)).unwrap(), [1]);
    }
}

#[test]
fn a_time_keeps_its_fraction_in_a_text_column() {
    let db = Db::new();
    db.run("CREATE TABLE s (id SERIAL, moment VARCHAR(30), span VARCHAR(30))");
    for conn in both_ways(&db) {
        conn.query_drop("DELETE FROM s").unwrap();
        for micros in [0, 500, 0, 500] {
            let times = (Value::Date(2024, 2, 29, 13, 5, 9, micros), Value::Time(true, 1, 1, 0, 1, micros));
            conn.exec_drop("INSERT INTO s (moment, span) VALUES (?, ?)", times).unwrap();
        }
        let stored: Vec<String> = conn.query("SELECT CONCAT(moment, ' ', span) FROM s ORDER BY id").unwrap();
        assert_eq!(stored, ["2024-02-29 13:05:09 -25:00:01", "2024-02-29 13:05:09.000500 -25:00:01.000500"].repeat(2));
    }
}
