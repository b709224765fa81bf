//! Views, triggers and functions, as real servers list them, cost a reset only when they could leave state.

use crate::fixture::Database;

#[test]
fn only_stored_code_that_leaves_state_causes_a_reset() {
    let database = Database::new();
    for sql in [
        "CREATE TABLE stored_plain (a INT, b VARCHAR(20))",
        "CREATE TABLE stored_sticky (a INT)",
        r"CREATE TRIGGER audit BEFORE INSERT ON stored_plain FOR EACH ROW
            BEGIN SET NEW.b = UPPER(NEW.b); INSERT INTO notes (note) VALUES (CONCAT('it''s new: ', NEW.a)); END",
        "CREATE TRIGGER sticks AFTER INSERT ON stored_sticky FOR EACH ROW SELECT NEW.a INTO @left",
        "CREATE FUNCTION stored_twice(n INT) RETURNS INT DETERMINISTIC BEGIN DECLARE m INT; SET m = n * 2; RETURN m; END",
        r"CREATE FUNCTION stored_sly() RETURNS TEXT NO SQL RETURN CONCAT('it''s\\', @left := 1, 'it''s\\')",
        "CREATE VIEW stored_report AS SELECT stored_twice(a) AS a, CAST(b AS CHAR(4)) AS b, COUNT(*), MAX(a) % 2,
            GROUP_CONCAT(b), TRIM(b), NOW() - INTERVAL 1 DAY, b NOT REGEXP 'x' FROM stored_plain GROUP BY a, b",
        "CREATE VIEW stored_window AS SELECT stored_sly() AS a",
    ] {
        database.run(sql);
    }
    let pool = database.pool(1);
    for (sql, leaves_state) in [
        ("INSERT INTO stored_plain (a, b) VALUES (1, 'x')", false),
        ("SELECT * FROM stored_report", false),
        ("SELECT stored_twice(a) FROM stored_sticky", false),
        ("INSERT INTO stored_sticky VALUES (1)", true),
        ("SELECT * FROM stored_window", true),
    ] {
        let resets = pool.stats().resets;
        pool.acquire().unwrap().query_drop(sql).unwrap();
        let next = pool.acquire().unwrap();
        assert_eq!(pool.stats().resets > resets, leaves_state, "{sql}");
        assert_eq!(next.query_first("SELECT @left IS NULL").unwrap(), Some(true), "{sql}");
    }
}
