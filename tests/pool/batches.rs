//! `exec_batch` gives what a loop gives.

use may_swoole::pool::{Conn, IntoParam, Param, Result, Row, Value, json_encode};

use crate::{support::*, values::both_ways};

/// What running `sql` leaves behind: the error, the counts, the rows and the next id.
fn traces(conn: &Conn, engine: &str, run: impl FnOnce() -> Result<u64>) -> String {
    conn.query_drop("DROP TEMPORARY TABLE IF EXISTS b").unwrap();
    let columns = "id INT AUTO_INCREMENT PRIMARY KEY, n INT UNIQUE, v VARCHAR(60), d DECIMAL(30,18), bits BIT(8)";
    conn.query_drop(format!("CREATE TEMPORARY TABLE b ({columns}) ENGINE = {engine}")).unwrap();
    conn.query_drop("DO LAST_INSERT_ID(0)").unwrap();
    let result = run().map_err(|error| error.code());
    let last_id: u64 = value(conn, "SELECT LAST_INSERT_ID()");
    conn.query_drop("INSERT INTO b () VALUES ()").unwrap();
    let rows: Vec<Row> = conn.query("SELECT * FROM b ORDER BY id").unwrap();
    format!("{result:?} {last_id} {}", json_encode(&rows).unwrap())
}

#[test]
fn a_batch_leaves_what_a_loop_leaves() {
    let numbers = |values: &[i32]| values.iter().map(IntoParam::into_param).collect::<Vec<_>>();
    let texts = |values: &[&str]| values.iter().map(IntoParam::into_param).collect::<Vec<_>>();
    let mixed = vec![
        1.into_param(),
        0.1_f32.into_param(),
        0.1.into_param(),
        r"a\';".into_param(),
        None::<u8>.into_param(),
        2.into_param(),
    ];
    let cases: [(&str, Vec<Param>); 12] = [
        ("INSERT INTO b (v, n) VALUES (LAST_INSERT_ID(), ?)", numbers(&[1, 2, 3, 4])),
        ("INSERT INTO b (n) VALUES (?); -- end", numbers(&Vec::from_iter(1..=300))),
        ("INSERT INTO b (n) VALUES (?)", numbers(&[1, 2, 3, 2, 4, 5])),
        ("INSERT IGNORE INTO b (n) VALUES (?)", numbers(&[1, 2, 2, 1, 3, 4])),
        (
            "INSERT INTO b (n) VALUES (?) ON DUPLICATE KEY UPDATE v = CONCAT(id, VALUES(n))",
            numbers(&[1, 2, 1, 3, 2, 4]),
        ),
        ("REPLACE INTO b (n, v) VALUES (?, UUID() = UUID())", numbers(&[1, 2, 1, 2, 3])),
        ("INSERT INTO b (v) VALUES (?)", mixed),
        ("INSERT INTO b (d) VALUES (1.1 + ?)", texts(&["2.2", "2.2", "2.2", "2.2"])),
        ("INSERT INTO b (n) VALUES (?)", texts(&["1", "2", "3.5", "1e2", "6"])),
        ("INSERT INTO b (v) VALUES (? + INTERVAL 1 DAY)", vec![Value::Date(2024, 2, 29, 0, 0, 0, 0).into_param(); 4]),
        ("INSERT IGNORE INTO b (v) VALUES (HEX(UPPER(?)))", vec![b"\xffa".into_param(); 4]),
        ("INSERT INTO b (bits) VALUES (?)", texts(&["1", "2", "3", "4"])),
    ];
    let db = Db::new();
    for (conn, engine) in both_ways(&db).iter().flat_map(|conn| [(conn, "InnoDB"), (conn, "MyISAM")]) {
        for (sql, values) in &cases {
            let sets = || values.iter().map(|value| (value,));
            let one = |set| conn.exec_drop(sql, set).map(|()| conn.affected_rows());
            let looped = traces(conn, engine, || conn.transaction(|_| sets().map(one).sum()));
            let batched = traces(conn, engine, || conn.exec_batch(sql, sets()).map(|()| conn.affected_rows()));
            assert_eq!(batched, looped, "{sql}, {engine}");
        }
    }
}

#[test]
fn a_batch_shares_round_trips_and_lets_no_other_text_hold_two_statements() {
    let db = Db::new().with_table(0);
    let conn = db.pool(1).acquire().unwrap();
    let count = |name| value::<(String, u32)>(&conn, &format!("SHOW SESSION STATUS LIKE '{name}'")).1;
    conn.exec_batch("INSERT INTO t (n) VALUES (?)", (0..3000).map(|n| (n,))).unwrap();
    assert_eq!(value::<(u32, u32)>(&conn, "SELECT COUNT(*), MAX(id) FROM t"), (3000, 3000));
    assert_eq!((count("Com_stmt_execute"), count("Com_set_option") > 0), (2, true));

    assert_eq!(
        conn.exec_batch("INSERT INTO t (id) VALUES (?)", [[-1], [-2], [1], [-3]]).unwrap_err().code(),
        Some(1062)
    );
    assert_eq!(conn.query_drop("DO 1; DELETE FROM t").unwrap_err().code(), Some(1064));
    assert_eq!(conn.exec_batch("DELETE FROM t WHERE id = ?; DO 1", [[1]; 4]).unwrap_err().code(), Some(1064));
    assert_eq!(value::<u32>(&conn, "SELECT COUNT(*) FROM t"), 3000);
}
