//! Swoole's manual style: acquire, then defer the release.

use may_swoole::{co, pool};

use crate::fixture::{Database, note};

#[test]
fn a_deferred_release_happens_when_the_coroutine_ends_in_any_way() {
    let database = Database::new();
    let pool = database.pool(1);
    co::run(|| {
        for ending in ["commit", "return", "panic"] {
            let pool = pool.clone();
            let child = co::go(move || -> pool::Result<()> {
                let conn = pool.acquire()?.defer_release();
                // Defers run last to first, so this one still has the connection.
                co::defer(move || assert_eq!(pool.stats().in_use, 1));
                conn.query_drop("BEGIN")?;
                note(&conn, ending)?;
                match ending {
                    "commit" => conn.query_drop("COMMIT"),
                    "return" => Ok(()),
                    _ => panic!("the body panics"),
                }
            });
            assert_eq!(child.unwrap().join().map(Result::unwrap).is_ok(), ending != "panic");
        }
    })
    .unwrap();
    pool.acquire().unwrap().query_drop("COMMIT").unwrap();
    assert_eq!(database.notes(), ["commit"]);
}

#[test]
fn an_acquired_connection_is_apart_from_annotated_calls() {
    let database = Database::new();
    let pool = database.pool(2);
    let conn = pool.acquire().unwrap();
    conn.query_drop("BEGIN").unwrap();
    note(&conn, "undone").unwrap();
    pool.with_conn(|conn| note(conn, "kept")).unwrap();
    conn.release();
    assert_eq!(database.notes(), ["kept"]);
}
