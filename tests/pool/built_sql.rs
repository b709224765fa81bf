//! Lists, pages, structs as parameters, and `sea-query`.

use std::collections::HashSet;

use may_swoole::pool::{Conn, ErrorKind, Page, Param, Params, params};
use serde_json::json;

use crate::{
    support::*,
    values::{both_ways, sql_modes},
};

fn session_count(conn: &Conn, name: &str) -> u32 {
    value::<(String, u32)>(conn, &format!("SHOW SESSION STATUS LIKE '{name}'")).1
}

#[test]
fn a_list_fills_in_by_position_or_by_name() {
    let db = Db::new().with_table(4);
    for conn in both_ways(&db) {
        let ids =
            |sql: &str, params: Params| conn.exec::<u8>(format!("SELECT id FROM t WHERE {sql} ORDER BY id"), params);
        for params in [
            (vec![2, 3],).into(),
            (&["2", "3"][..],).into(),
            (HashSet::from([2_u64, 3]),).into(),
            (json!([2, 3]),).into(),
            (Param::list(2..=3_u8),).into(),
            vec![2_u8, 3].into(),
        ] {
            assert_eq!(ids("id IN (?)", params).unwrap(), [2, 3]);
        }
        assert_eq!(ids("n > ? AND id NOT IN (?) AND id IN (?)", (10, [3], [1, 2, 3, 4]).into()).unwrap(), [2, 4]);
        assert_eq!(ids("id IN (:ids) OR id - 2 IN (:ids)", params! { "ids" => [1, 4] }).unwrap(), [1, 3, 4]);
        for (sql, params) in
            [("id IN (?)", (vec![1_u8, 2],).into()), ("id = ?", ([1],).into()), ("id IN (?)", ().into())]
        {
            assert_eq!(ids(sql, params).unwrap_err().kind(), ErrorKind::Usage, "{sql}");
        }
    }
}

#[test]
fn an_empty_list_holds_nothing_and_touches_no_row() {
    let db = Db::new().with_table(3);
    db.run("ALTER TABLE t ADD s VARCHAR(9) COLLATE utf8mb4_bin; UPDATE t SET s = 'a' WHERE id = 1");
    let conn = db.pool(1).acquire().unwrap();
    let none: &[u32] = &[];
    for mode in sql_modes(&db) {
        conn.query_drop(format!("SET sql_mode = '{mode}'")).unwrap();
        for (condition, count) in [
            ("s IN (?)", 0),
            ("s NOT IN (?)", 3),
            ("NOT (t.s IN (?))", 3),
            ("id = 1 OR s IN (?) AND id = 2", 1),
            ("s IN (?) IS NULL", 0),
            ("0 = s IN (?)", 3),
            ("UPPER(s) IN (?)", 0),
            ("id + 1 NOT IN (?)", 3),
        ] {
            let found = conn.exec_first(format!("SELECT COUNT(*) FROM t WHERE {condition}"), (none,));
            assert_eq!(found.unwrap(), Some(count), "{condition} under {mode}");
        }
    }
    let mut holder = db.admin();
    mysql::prelude::Queryable::query_drop(&mut holder, "BEGIN; UPDATE t SET n = 0").unwrap();
    conn.query_drop("SET innodb_lock_wait_timeout = 1").unwrap();
    conn.exec_drop("DELETE FROM t WHERE id IN (?)", Vec::<u32>::new()).unwrap();
}

#[test]
fn lists_of_many_lengths_leave_the_statement_cache_alone() {
    let db = Db::new().with_table(300);
    let conn = db.builder().statement_cache_size(2).build().unwrap().acquire().unwrap();
    for length in 0..300 {
        assert_eq!(conn.exec_first("SELECT n FROM t WHERE id = ?", (1,)).unwrap(), Some(10));
        let found = conn.exec_first("SELECT COUNT(*) FROM t WHERE id IN (?)", (Vec::from_iter(1..=length),));
        assert_eq!(found.unwrap(), Some(length));
    }
    assert_eq!(session_count(&conn, "Com_stmt_prepare"), 1);
}

#[test]
fn a_struct_serves_as_named_parameters() {
    struct Opaque;
    #[derive(Params)]
    struct Filter<'a, N> {
        ids: &'a [u32],
        #[param(rename = "least")]
        r#min: N,
        r#type: Option<String>,
        #[param(skip)]
        _other: Opaque,
    }
    let db = Db::new().with_table(3);
    let conn = db.pool(1).acquire().unwrap();
    let filter = |min| Filter { ids: &[1, 2], min, r#type: None, _other: Opaque };
    let sql = "SELECT id FROM t WHERE id IN (:ids) AND n >= :least AND :type IS NULL";
    assert_eq!(conn.exec::<u8>(sql, filter(20)).unwrap(), [2]);
    conn.exec_batch("INSERT INTO t (n) VALUES (:least)", &[filter(1), filter(2)]).unwrap();
    assert_eq!(db.value::<u32>("SELECT SUM(n) FROM t"), 63);
}

#[test]
fn one_call_gives_a_page_and_the_total() {
    let db = Db::new().with_table(7);
    for conn in both_ways(&db) {
        let page = |number, size| {
            let sql = "SELECT id FROM t WHERE id > :id ORDER BY id DESC; -- newest first";
            conn.exec_page::<u8>(sql, params! { "id" => 0 }, number, size)
        };
        assert_eq!(
            page(2, 3).unwrap(),
            Page { current_page: 2, data: vec![4, 3, 2], last_page: 3, per_page: 3, total: 7 }
        );
        for (number, size, data) in [(0, 2, &[7, 6][..]), (3, 3, &[1]), (4, 3, &[]), (u64::MAX, u64::MAX, &[])] {
            let page = page(number, size).unwrap();
            assert_eq!((&page.data[..], page.total), (data, 7));
        }
        assert_eq!(page(1, 0).unwrap_err().kind(), ErrorKind::Usage);
        for (sql, total) in [
            ("SELECT * FROM t a JOIN t b ON a.id < b.id WHERE a.id IN (?)", 15),
            ("SELECT DISTINCT id % 2, ID % 2 FROM t WHERE id IN (?)", 2),
            ("SELECT id % 2 AS odd, COUNT(*) FROM t WHERE id IN (?) GROUP BY odd HAVING odd < 2", 2),
            ("(SELECT id FROM t WHERE id IN (?)) UNION (SELECT n FROM t ORDER BY n LIMIT 2)", 5),
            ("(SELECT id, id FROM t WHERE id IN (?) LIMIT 2) UNION ALL SELECT 1, 2", 3),
            ("(SELECT id FROM t WHERE id IN (?) LIMIT 2) UNION ALL SELECT 1", 3),
            ("(SELECT id, id FROM t WHERE id IN (?))", 3),
            ("SELECT SQL_CALC_FOUND_ROWS id FROM t WHERE id IN (?)", 3),
            ("SELECT /*!40001 SQL_NO_CACHE */ id FROM t WHERE id IN (?)", 3),
            ("SELECT SQL_CALC_FOUND_ROWS id FROM t WHERE id IN (?) UNION SELECT 9", 4),
            ("SELECT HIGH_PRIORITY SQL_BUFFER_RESULT id FROM t WHERE id IN (?)", 3),
            ("SELECT id FROM t WHERE id IN (?) FOR UPDATE", 3),
            ("SELECT id FROM t WHERE id NOT IN (?) AND id < 0", 0),
        ] {
            for number in [1, 99] {
                let page = conn.exec_page::<may_swoole::pool::Row>(sql, ([1, 2, 3],), number, 1).unwrap();
                assert_eq!(page.total, total, "{sql}");
            }
        }
        for sql in ["SELECT id FROM t LIMIT 3", "SELECT id FROM t FETCH FIRST 3 ROWS ONLY", "DELETE FROM t", "SELECT ?"]
        {
            assert_eq!(conn.exec_page::<u8>(sql, (), 1, 1).unwrap_err().kind(), ErrorKind::Usage, "{sql}");
        }
    }
}

#[cfg(feature = "sea-query")]
#[test]
fn built_statements_run_with_the_pools_guarantees() {
    use may_swoole::pool::{
        FromRow,
        sea_query::{Asterisk, Expr, ExprTrait, LikeExpr, Order, Query, Values},
    };
    #[derive(FromRow, Debug, PartialEq)]
    struct Item {
        id: u32,
        s: Option<String>,
    }
    let db = Db::new().with_table(40);
    db.run("ALTER TABLE t ADD s VARCHAR(20), ADD d DECIMAL(30,18) DEFAULT 1.1");
    let pool = db.pool(1);
    let conn = pool.acquire().unwrap();
    let select = || Query::select().column(Asterisk).from("t").to_owned();
    for length in 0..40 {
        let found = conn.fetch::<Item>(select().and_where(Expr::col("id").is_in(1..=length)).limit(99));
        assert_eq!(found.unwrap().len(), length as usize);
    }
    // The empty one has no list. MySQL prepares it twice, the second time for the types given.
    assert!(session_count(&conn, "Com_stmt_prepare") <= 2);

    let text = r"50%\') --";
    let update = Query::update().table("t").value("s", text).and_where(Expr::col("id").eq(9)).to_owned();
    assert_eq!(conn.execute(&update).unwrap(), 1);
    for mode in ["", "NO_BACKSLASH_ESCAPES"] {
        conn.query_drop(format!("SET sql_mode = '{mode}'")).unwrap();
        let expected = Some(Item { id: 9, s: Some(text.into()) });
        // The builder writes these two strings into the text.
        let like = Expr::col("s").like(LikeExpr::new(r"50\%%").escape('\\'));
        assert_eq!(conn.fetch_first(select().and_where(like)).unwrap(), expected, "{mode}");
        assert_eq!(
            conn.fetch_first(select().order_by("s", Order::Field(Values(vec![text.into()])))).unwrap(),
            expected
        );
    }
    let page =
        conn.paginate::<Item>(select().and_where(Expr::col("id").gt(5)).order_by("id", Order::Asc).limit(1), 2, 10);
    assert_eq!(page.map(|page| (page.data[0].id, page.data.len(), page.total)).unwrap(), (16, 10, 35));
    assert_eq!(conn.fetch_iter::<Item>(&select()).unwrap().count(), 40);
    #[cfg(feature = "rust_decimal")]
    {
        conn.execute(Query::update().table("t").value("d", Expr::col("d").add(rust_decimal::Decimal::new(22, 1))))
            .unwrap();
        assert_eq!(value::<String>(&conn, "SELECT d FROM t"), "3.300000000000000000");
    }
    drop(conn);

    assert_eq!(pool.scope().read_only().run(|conn| conn.execute(&update)).unwrap_err().kind(), ErrorKind::Usage);
    let undone = pool.scope().transaction().run(|conn| {
        conn.execute(Query::delete().from_table("t").and_where(Expr::col("id").is_not_in([1, 2])))?;
        conn.execute(Query::insert().into_table("t").columns(["id"]).values_panic([1.into()]))
    });
    assert_eq!((undone.unwrap_err().code(), db.value("SELECT COUNT(*) FROM t")), (Some(1062), 40));
}
