//! Nested calls share a connection and its transaction; a nested transaction is a savepoint.

use std::panic::{AssertUnwindSafe, catch_unwind};

use may_swoole::{
    co,
    pool::{self, Conn, ErrorKind, Pool},
    with_conn,
};

use crate::fixture::{DUPLICATE_KEY, Database, NO_NOTES, connection_id, eventually, fail, note};

/// Writes a note in a transaction, and then goes on with `rest`.
#[with_conn(pool = pool, transaction)]
fn step<T>(conn: &Conn, pool: &Pool, text: &str, rest: impl FnOnce(&Conn) -> pool::Result<T>) -> pool::Result<T> {
    note(conn, text)?;
    rest(conn)
}

#[test]
fn three_calls_share_the_one_connection_of_a_pool() {
    #[with_conn(pool = pool)]
    fn ids(conn: &Conn, pool: &Pool, depth: u32) -> pool::Result<Vec<u64>> {
        let own = conn.query("SELECT CONNECTION_ID()")?;
        Ok(if depth == 1 { own } else { [own, ids(pool, depth - 1)?].concat() })
    }

    let pool = Database::new().pool(1);
    let ids = ids(&pool, 3).unwrap();
    assert_eq!(ids, [ids[0]; 3]);
}

#[test]
fn only_the_outermost_call_releases_and_commits() {
    let database = Database::new();
    let pool = database.pool(2);
    step(&pool, "outer", |_| {
        step(&pool.clone(), "inner", |_| Ok(()))?;
        assert_eq!(database.notes(), NO_NOTES);
        assert_eq!(pool.stats().in_use, 1);
        Ok(())
    })
    .unwrap();
    assert_eq!(database.notes(), ["outer", "inner"]);
    eventually(|| pool.stats().in_use == 0);
}

#[test]
fn a_failed_inner_transaction_undoes_only_its_own_work() {
    let database = Database::new();
    let pool = database.pool(1);
    step(&pool, "kept 1", |conn| {
        step(&pool, "kept 2", |_| {
            assert_eq!(step(&pool, "undone", fail).unwrap_err().code(), DUPLICATE_KEY);
            Ok(())
        })?;
        let with_finished_child =
            step(&pool, "undone", |conn| step(&pool, "undone", |_| Ok(())).and_then(|()| fail(conn)));
        assert_eq!(with_finished_child.unwrap_err().code(), DUPLICATE_KEY);
        assert!(catch_unwind(AssertUnwindSafe(|| step::<()>(&pool, "undone", |_| panic!("the body panics")))).is_err());
        note(conn, "kept 3")
    })
    .unwrap();
    assert_eq!(database.notes(), ["kept 1", "kept 2", "kept 3"]);
}

#[test]
fn random_trees_of_transactions_keep_what_a_model_keeps() {
    /// Returns the notes that this transaction leaves to its parent.
    #[with_conn(pool = pool, transaction)]
    fn grow(conn: &Conn, pool: &Pool, random: &mut fastrand::Rng, depth: u32) -> anyhow::Result<Vec<String>> {
        let mut kept = Vec::new();
        for _ in 0..random.u32(..4) {
            if depth < 4 && random.bool() {
                kept.extend(grow(pool, random, depth + 1).unwrap_or_default());
            } else {
                let text = random.u64(..).to_string();
                note(conn, &text).unwrap();
                kept.push(text);
            }
        }
        anyhow::ensure!(random.u32(..3) > 0, "this one fails");
        Ok(kept)
    }

    let database = Database::new();
    let pool = database.pool(1);
    let mut random = fastrand::Rng::with_seed(5);
    let kept: Vec<_> = (0..150).flat_map(|_| grow(&pool, &mut random, 0).unwrap_or_default()).collect();
    assert!(kept.len() > 50);
    assert_eq!(database.notes(), kept);
}

#[test]
fn another_pool_is_another_transaction() {
    let database = Database::new();
    let (first, second) = (database.pool(1), database.pool(1));
    let result = step(&first, "undone", |conn| {
        step(&second, "kept", |_| step(&first, "undone", |_| Ok(())))?;
        fail(conn)
    });
    assert_eq!(result.unwrap_err().code(), DUPLICATE_KEY);
    assert_eq!(database.notes(), ["kept"]);
}

#[test]
fn a_child_coroutine_gets_its_own_connection() {
    let database = Database::new();
    let pool = database.pool(2);
    let parent = |conn: &Conn| {
        let for_child = pool.clone();
        let child = co::go(move || step(&for_child, "child", |_| connection_id(&for_child)))?;
        assert_ne!(child.join()??, connection_id(&pool)?);
        fail(conn)
    };
    assert_eq!(co::run(|| step(&pool, "parent", parent)).unwrap().unwrap_err().code(), DUPLICATE_KEY);
    assert_eq!(database.notes(), ["child"]);
}

#[test]
fn an_acquire_that_can_never_succeed_names_the_annotated_function() {
    const LINE: u32 = line!() + 2;
    #[with_conn(pool = pool, transaction)]
    fn greedy(_conn: &Conn, pool: &Pool) -> pool::Result<()> {
        assert_eq!(pool.stats().holders[0].location, format!("{}:{LINE}", file!()));
        pool.acquire().map(drop)
    }

    let error = greedy(&Database::new().pool(1)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WouldDeadlock);
    assert!(error.to_string().contains(&format!("{}:{LINE}", file!())), "{error}");
}
