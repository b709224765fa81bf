//! `#[derive(FromRow)]`.

use may_swoole::pool::{ErrorKind, FromRow};

use crate::fixture::Database;

#[derive(Debug, PartialEq, FromRow)]
struct User {
    id: u64,
    #[row(rename = "userName")]
    name: String,
    r#type: Option<String>,
    is_admin: bool,
    joined: String,
}

#[test]
fn fields_come_from_columns_by_name_through_both_protocols() {
    const SQL: &str =
        "SELECT DATE '2024-02-29' AS joined, 'é' AS userName, 0 AS spare, NULL AS type, TRUE AS is_admin, 16 AS id";
    let conn = Database::new().pool(1).acquire().unwrap();
    let expected = [User { id: 16, name: "é".into(), r#type: None, is_admin: true, joined: "2024-02-29".into() }];
    assert_eq!(conn.query::<User>(SQL).unwrap(), expected);
    assert_eq!(conn.exec::<User>(SQL, ()).unwrap(), expected);
}

#[test]
fn a_row_that_does_not_fit_names_the_column() {
    let conn = Database::new().pool(1).acquire().unwrap();
    for (sql, expected) in [
        ("SELECT 1 AS id, 'a' AS name", "there is no column `userName`; the row has `id`, `name`"),
        ("SELECT -1 AS id", "the value of column `id` does not fit `u64`"),
        ("SELECT 1 AS id, NULL AS userName", "column `userName` is NULL, which does not fit `String`; use an `Option`"),
    ] {
        for error in [conn.query::<User>(sql).unwrap_err(), conn.exec::<User>(sql, ()).unwrap_err()] {
            assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::Row, expected));
        }
    }
}
